#!/usr/bin/env bash
# Usage: fetch-libcuda.sh FOLDER
#
# Puts NVIDIA's libcuda in FOLDER/libcuda, from conda-forge, and prints the folder
# that holds it. CUPTI 13.2 and later answer nothing without one, even where no
# GPU is needed, so their tests need it.
set -euo pipefail

package=cuda-compat-impl=595.45.04
prefix=$(realpath -m "${1:?usage: fetch-libcuda.sh FOLDER}/libcuda")

if [[ ! -e $prefix/cuda-compat/libcuda.so.1 ]]; then
    installer=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "error: $package is fetched with micromamba, mamba or conda, and none is installed" >&2
        exit 1
    }
    rm -rf "$prefix"
    "$installer" create --yes --quiet --no-deps --prefix "$prefix" \
        --override-channels --channel conda-forge "$package" >&2
fi
printf '%s\n' "$prefix/cuda-compat"
