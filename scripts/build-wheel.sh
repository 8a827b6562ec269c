#!/usr/bin/env bash
# Usage: build-wheel.sh [ARCH]
#
# Builds cuprof's wheel into target/wheels/, for any Linux with glibc 2.28 or later. ARCH is x86_64 or
# aarch64, and by default this machine's. An x86-64 machine can build for both.
#
# An executable needs the glibc that it was linked with. So this links with conda-forge's copy of 2.28.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

host=$(uname -m)
arch=${1:-$host}
case $host:$arch in
x86_64:x86_64 | x86_64:aarch64) sysroot_package=sysroot_linux-64 ;;
aarch64:aarch64) sysroot_package=sysroot_linux-aarch64 ;;
*)
    printf 'error: cannot build for %q on %s. Build for aarch64 on x86_64 or aarch64, or for x86_64 on x86_64.\n' \
        "$arch" "$host" >&2
    exit 2
    ;;
esac

tools=$PWD/target/wheel-tools
scripts/fetch-conda.sh "$tools" maturin=1.12.6 "$sysroot_package=2.28"
# With --target, the linker's flags do not apply to build scripts, which run on this machine.
build=("$tools/bin/maturin" build --locked --manifest-path cuprof/Cargo.toml --profile bundle
    --target "$arch-unknown-linux-gnu" --compatibility manylinux_2_28 --auditwheel check
    --out target/wheels)

rm -f target/wheels/cuprof-*.whl
if [[ $arch == "$host" ]]; then
    sysroot=$tools/$arch-conda-linux-gnu/sysroot
    # Cargo splits this variable at the unit separator, so a path may have spaces.
    flags=("-Clink-arg=--sysroot=$sysroot" "-Clink-arg=-B$sysroot/usr/lib64" "-Lnative=$sysroot/usr/lib64")
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") "${build[@]}"
else
    scripts/for-aarch64.sh "${build[@]}"
fi
