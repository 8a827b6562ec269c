#!/usr/bin/env bash
# Usage: qemu-aarch64.sh [-0 NAME] PROGRAM ARGUMENT...
#
# Runs PROGRAM under the QEMU of for-aarch64.sh if it is for aarch64, and directly otherwise. That QEMU
# calls this script for each program that PROGRAM starts. So a test can start cuprof and the compiler
# alike, with no root and no binfmt_misc.
set -euo pipefail

name=$1
if [[ $1 == -0 ]]; then
    name=$2
    shift 2
fi

script=$(realpath "${BASH_SOURCE[0]}")
tools=${script%/*/*}/target/aarch64-tools
sysroot=$tools/aarch64-conda-linux-gnu/sysroot

# This byte of an ELF file names its processor.
[[ $(od -An -j18 -N1 -tx1 -- "$1") == *b7 ]] || exec -a "$name" "$@"
exec "$tools/bin/qemu-execve-aarch64" -L "$sysroot" -execve "$script" -0 "$name" "$@"
