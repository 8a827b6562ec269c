#!/usr/bin/env bash
# Usage: with-cuptis.sh 'RELEASE...' COMMAND...
#
# Downloads each release of CUPTI to target/nvidia, and runs COMMAND with their folders
# as further arguments. No releases stands for all those in wheels.txt.
set -euo pipefail

if (($# < 2)); then
    echo "Usage: with-cuptis.sh 'RELEASE...' COMMAND..." >&2
    exit 2
fi

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/..
known=$(awk -v arch="$(uname -m)" '(arch != "aarch64" || $5 != "-") && sub(/^cupti-/, "") { print $1 }' \
    "$root/wheels.txt" | xargs)
read -ra releases <<<"${1:-$known}"
shift

folders=()
for release in "${releases[@]}"; do
    if [[ " $known " != *" $release "* ]]; then
        printf 'error: there is no CUPTI %q. There are %s\n' "$release" "$known" >&2
        exit 1
    fi
    "$root/scripts/fetch-wheel.sh" "cupti-$release" "$root/target/nvidia"
    folders+=("$(realpath "$root/target/nvidia/cupti-$release")")
done
exec "$@" "${folders[@]}"
