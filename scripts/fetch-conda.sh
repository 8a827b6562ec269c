#!/usr/bin/env bash
# Usage: fetch-conda.sh FOLDER ARGUMENT...
#
# Installs packages from conda-forge in FOLDER. Does nothing if the same ones are there.
set -euo pipefail

prefix=$(realpath -m "${1:?usage: fetch-conda.sh FOLDER ARGUMENT...}")
shift
# It lies beside the folder, and is empty until the packages are there.
marker=$prefix.fetched
[[ -d $prefix && -f $marker && $(<"$marker") == "$*" ]] && exit 0
if [[ -e $prefix && ! -f $marker ]]; then
    printf 'error: %q is not from this script. Remove it, or choose another folder.\n' "$prefix" >&2
    exit 1
fi

installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "error: fetching '$*' needs micromamba, mamba or conda, and none is installed" >&2
    exit 1
}
mkdir -p "$(dirname "$prefix")"
: >"$marker"
rm -rf "$prefix"
"$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
printf '%s\n' "$*" >"$marker"
