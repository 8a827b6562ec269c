#!/usr/bin/env bash
# This is the GPU bundle's run.sh. Try `run.sh --help`.
exec "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/tests/gpu" --bundle "$@"
