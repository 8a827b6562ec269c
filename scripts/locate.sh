#!/usr/bin/env bash
# Prints the CUDA toolkit, driver and CUPTI of this machine as key=value lines. If
# there is no usable CUPTI, it says why on stderr, and ends with status 1.
set -euo pipefail

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..

toolkits=("${CUDA_HOME-}" "${CUDA_PATH-}")
if nvcc=$(command -v nvcc); then
    toolkits+=("$(dirname "$(dirname "$(readlink -f "$nvcc")")")")
fi
for toolkit in "${toolkits[@]}" /usr/local/cuda /opt/cuda; do
    if [[ -n $toolkit && -x $toolkit/bin/nvcc ]]; then
        printf 'toolkit=%s\n' "$toolkit"
        break
    fi
done

if ! command -v cargo >/dev/null; then
    echo "cargo is not in PATH. Install Rust first, with rustup." >&2
    exit 2
fi
# Ask the search that the examples use, so that the two cannot disagree. With no --package,
# cargo builds the dependencies with the features that the examples will need.
exec cargo run --quiet --manifest-path "$root/Cargo.toml" --example locate
