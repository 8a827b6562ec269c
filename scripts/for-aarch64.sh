#!/usr/bin/env bash
# Usage: for-aarch64.sh COMMAND...
#
# Runs COMMAND on an x86-64 machine, with a cargo that builds for aarch64 and glibc 2.28, and that
# runs what it has built under QEMU. The tools come from conda-forge.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
tools=$root/target/aarch64-tools
"$root/scripts/fetch-conda.sh" "$tools" rust{,-std-aarch64-unknown-linux-gnu}=1.94.0 \
    gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.28 qemu-execve-aarch64=10.2.2
prefix=$tools/bin/aarch64-conda-linux-gnu

# Another compiler's files would replace the usual ones in target/.
export PATH=$tools/bin:$PATH CARGO_TARGET_DIR=$root/target/aarch64
export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=$prefix-gcc
export CC_aarch64_unknown_linux_gnu=$prefix-gcc AR_aarch64_unknown_linux_gnu=$prefix-ar
export CXX=$prefix-g++

# The sysroot lacks the compiler's own libraries, which a system has beside glibc.
sysroot=$tools/aarch64-conda-linux-gnu/sysroot
for library in libgcc_s.so.1 libstdc++.so.6; do
    [[ -e $sysroot/lib64/$library ]] || cp "$("$CXX" -print-file-name=$library)" "$sysroot/lib64"
done

export FIXTURES_EMULATOR=$root/scripts/qemu-aarch64.sh
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=$FIXTURES_EMULATOR
exec "$@"
