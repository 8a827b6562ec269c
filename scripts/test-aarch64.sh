#!/usr/bin/env bash
# Tests the build for aarch64 on an x86-64 machine, under QEMU and with glibc 2.28.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cargo=(scripts/for-aarch64.sh cargo)
"${cargo[@]}" check --locked --workspace --lib --bins --examples
