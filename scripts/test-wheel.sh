#!/usr/bin/env bash
# Tests the wheel of `make wheel`: its tag, an install with pip, and its executable under glibc 2.28.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=$PWD/target/wheel-test-tools
scripts/fetch-conda.sh "$tools" auditwheel=6.6.0 gxx_impl_linux-64=14 patchelf sysroot_linux-64=2.28 uv
old_glibc=$tools/x86_64-conda-linux-gnu/sysroot/lib64
wheel=$(realpath target/wheels/cuprof-*.whl)
scratch=$(mktemp -d /tmp/wheel.XXXXXXXX)
trap 'rm -rf "$scratch"' EXIT

# Fails unless the text $2 has the text $1.
expect() {
    [[ $2 == *"$1"* ]] || {
        printf 'error: expected "%s" in:\n%s\n' "$1" "$2" >&2
        exit 1
    }
}

# auditwheel wraps its sentences.
expect 'following platform tag: "manylinux_2_28_x86_64"' \
    "$("$tools/bin/auditwheel" show "$wheel" | tr '\n' ' ')"

# The environment is not activated, as under pipx, and the home folder has no CUPTI.
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/pip" install --quiet --disable-pip-version-check "${wheel}[cu13]"
cuprof=$scratch/venv/bin/cuprof
expect 'A step takes' "$(env -i "$cuprof" cuprof/samples/classifier/2-graph.cuprof)"
checks=$(env -i "$cuprof" doctor || true)
expect 'injection  yes' "$checks"
expect "$scratch/venv/lib/" "$checks"

# Under uvx, the job gets the user's Python, unless uvx was asked for the job's packages.
python_under_uvx() {
    PATH=$scratch/venv/bin:$PATH UV_CACHE_DIR=$scratch/uv "$tools/bin/uvx" --quiet --directory "$scratch" \
        --python "$scratch/venv/bin/python" --from "$wheel" "$@" cuprof python -c 'import sys; print(sys.prefix)' 2>/dev/null
}
expect "$scratch/venv" "$(python_under_uvx)"
expect "$scratch/uv/" "$(python_under_uvx --with packaging)"

# cuprof's own tests then run with a copy of the executable, and with programs, that use glibc 2.28.
# cuprof starts a helper through the loader too, so the path is replaced everywhere, at the same length.
ln -s "$old_glibc/ld-linux-x86-64.so.2" "$scratch/ld.so.2"
LC_ALL=C sed "s|/lib64/ld-linux-x86-64.so.2|$scratch/ld.so.2|g" "$cuprof" >"$scratch/cuprof"
chmod +x "$scratch/cuprof"
"$tools/bin/patchelf" --force-rpath --set-rpath "$old_glibc:$tools/lib" "$scratch/cuprof"
compiler=(
    "$tools/bin/x86_64-conda-linux-gnu-g++"
    "-Wl,--dynamic-linker=$old_glibc/ld-linux-x86-64.so.2,--disable-new-dtags"
    "-Wl,-rpath,$old_glibc:$tools/lib"
)
printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${compiler[*]@Q}" >"$scratch/c++"
chmod +x "$scratch/c++"
CXX=$scratch/c++ CUPROF_UNDER_TEST=$scratch/cuprof cargo test --package cuprof --test command
