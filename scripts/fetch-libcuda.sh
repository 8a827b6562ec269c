#!/usr/bin/env bash
# Usage: fetch-libcuda.sh FOLDER
#
# Puts NVIDIA's libcuda in FOLDER/libcuda, from conda-forge, and prints the folder
# that holds it. CUPTI 13.2 and later answer nothing without one, even where no
# GPU is needed, so their tests need it.
set -euo pipefail

prefix=$(realpath -m "${1:?usage: fetch-libcuda.sh FOLDER}/libcuda")
if [[ ! -e $prefix/cuda-compat/libcuda.so.1 ]]; then
    "$(dirname "${BASH_SOURCE[0]}")/fetch-conda.sh" "$prefix" --no-deps cuda-compat-impl=595.45.04
fi
printf '%s\n' "$prefix/cuda-compat"
