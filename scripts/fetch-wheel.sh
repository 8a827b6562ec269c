#!/usr/bin/env bash
# Usage: fetch-wheel.sh NAME FOLDER [ARCH]
#
# Downloads the wheel called NAME in wheels.txt, checks its hash, and leaves its
# include/, lib/ and bin/ in FOLDER/NAME. Does nothing if they are there already.
# ARCH is x86_64 or aarch64, and by default this machine's.
set -euo pipefail

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

# pip does the download, so that the user's index, proxy and certificates apply.
unpack() {
    local requirements=$1 target=$2
    local options=(--quiet --no-deps --only-binary :all: --require-hashes
        --requirement "$requirements" --target "$target")
    if python3 -m pip --version >/dev/null 2>&1; then
        # For another processor, pip takes only the tags that it is given.
        [[ $arch == "$(uname -m)" ]] || options+=(--platform=manylinux{2014,_2_25,_2_26}_"$arch")
        PIP_REQUIRE_VIRTUALENV=0 PIP_ROOT_USER_ACTION=ignore \
            python3 -m pip install --no-user --no-compile --disable-pip-version-check "${options[@]}"
    elif command -v uv >/dev/null; then
        [[ $arch == "$(uname -m)" ]] || options+=(--python-platform "$arch-manylinux_2_28")
        uv pip install "${options[@]}"
    else
        fail "NVIDIA's wheels are downloaded with pip or uv, and neither is installed.
  On Debian or Ubuntu: sudo apt install python3-pip"
    fi
}

(($# == 2 || $# == 3)) || fail "usage: fetch-wheel.sh NAME FOLDER [ARCH]"
name=$1
folder=$2
arch=${3:-$(uname -m)}
pins=$(dirname "${BASH_SOURCE[0]}")/../wheels.txt

read -r _ package version for_x86_64 for_aarch64 < <(awk -v name="$name" '$1 == name' "$pins") ||
    fail "wheels.txt has no wheel called '$name'"
case $arch in
x86_64) sha256=$for_x86_64 ;;
aarch64) sha256=$for_aarch64 ;;
*) sha256=- ;;
esac
[[ $sha256 != - ]] || fail "NVIDIA has no wheel of $package $version for $arch"

# True if an earlier run unpacked this very wheel and none of its files has gone or changed.
is_intact() (
    cd "$folder/$name" && [[ $(<wheel.sha256) == "$sha256" ]] && sha256sum --check --status files.sha256
) 2>/dev/null

is_intact && exit 0

printf 'Downloading %s %s\n' "$package" "$version" >&2
mkdir -p "$folder" || fail "cannot create $folder"
# Work beside the destination and rename at the end: an interrupted run leaves no half.
scratch=$(mktemp -d "$folder/.fetch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

printf '%s==%s --hash=sha256:%s\n' "$package" "$version" "$sha256" >"$scratch/requirements.txt"
unpack "$scratch/requirements.txt" "$scratch/wheel" ||
    fail "could not download $package $version; the reason is above"

# The payload's folder is nvidia/cuda_cupti for CUDA 12 and nvidia/cu13 for CUDA 13.
payload=$(find "$scratch/wheel/nvidia" -mindepth 1 -maxdepth 1 -type d)
(
    cd "$payload"
    find . -type f \( -name '*.so*' -o -name '*.h' -o -path './bin/*' \) -exec sha256sum {} + >files.sha256
    printf '%s\n' "$sha256" >wheel.sha256
)
rm -rf "${folder:?}/$name"
mv "$payload" "$folder/$name"
