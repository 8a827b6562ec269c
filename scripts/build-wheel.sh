#!/usr/bin/env bash
# Builds cuprof's wheel into target/wheels/, for any x86-64 Linux with glibc 2.28 or later.
#
# An executable needs the glibc that it was linked with. So this links with conda-forge's copy of 2.28.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=$PWD/target/wheel-tools
scripts/fetch-conda.sh "$tools" maturin=1.12.6 sysroot_linux-64=2.28
sysroot=$tools/x86_64-conda-linux-gnu/sysroot

# Cargo splits this variable at the unit separator, so a path may have spaces.
flags=("-Clink-arg=--sysroot=$sysroot" "-Clink-arg=-B$sysroot/usr/lib64" "-Lnative=$sysroot/usr/lib64")
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}")
export CARGO_ENCODED_RUSTFLAGS

rm -f target/wheels/cuprof-*.whl
# With --target, the flags do not apply to build scripts, which run on this machine.
"$tools/bin/maturin" build --locked --manifest-path cuprof/Cargo.toml --profile bundle \
    --target x86_64-unknown-linux-gnu --compatibility manylinux_2_28 --auditwheel check \
    --out target/wheels
