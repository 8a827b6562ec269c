#!/usr/bin/env bash
# Usage: fetch-conda.sh FOLDER ARGUMENT...
#
# Installs packages from conda-forge in FOLDER. Does nothing if the same ones are there.
set -euo pipefail

prefix=$(realpath -m "${1:?usage: fetch-conda.sh FOLDER ARGUMENT...}")
shift
[[ -f $prefix/fetched && $(<"$prefix/fetched") == "$*" ]] && exit 0

installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "error: fetching '$*' needs micromamba, mamba or conda, and none is installed" >&2
    exit 1
}
# Only what an earlier run left, whole or not, is removed.
[[ ! -d $prefix/conda-meta ]] || rm -rf "$prefix"
"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
printf '%s\n' "$*" >"$prefix/fetched"
