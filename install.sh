#!/usr/bin/env bash
# Makes sure that this machine has a usable CUPTI, downloading one if need be.
set -euo pipefail

root=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")

usage() {
    cat <<'END'
Usage: ./install.sh

Looks for CUDA and CUPTI. If there is no usable CUPTI, or only one that is too old for
counters, downloads the one of NVIDIA's wheels that suits the driver, to
cupti-by-example in $XDG_DATA_HOME or ~/.local/share.
It needs no root, changes nothing else, and is safe to run again.
END
}

fail() {
    printf 'error: %s\n' "$1" >&2
    exit 1
}

# Fills `report` with key=value lines, and on failure with the reason too.
locate() {
    report=$("$root/scripts/locate.sh" 2>&1)
}

value_of() {
    sed -n "s/^$1=//p" <<<"$report"
}

reason() {
    grep -vE '^(toolkit|driver)=' <<<"$report"
}

# Prints the newest pinned release that is not newer than the driver. A driver for CUDA 12 can load
# any CUPTI 12, so it gets at least 12.6, which is the first with counters.
release_for() {
    awk -v driver="$1" '
        function number(version, parts) { split(version, parts, "."); return parts[1] * 100 + parts[2] }
        BEGIN { limit = number(driver) < 1200 ? 1108 : number(driver) < 1206 ? 1206 : number(driver) }
        sub(/^cupti-/, "", $1) && number($1) <= limit { chosen = $1 }
        END { print chosen }' "$root/wheels.txt"
}

# True if the CUPTI that was found has no counters, and the search would prefer a download that has.
has_better_download() {
    [[ -z ${CUPTI_PATH-} && $(value_of version) == @(11.*|12.[0-5]) && $(value_of driver) != 11.* ]]
}

fetch() {
    "$root/scripts/fetch-wheel.sh" "cupti-$1" "${XDG_DATA_HOME:-${HOME:?}/.local/share}/cupti-by-example"
}

download() {
    local driver
    driver=$(value_of driver)
    # With no driver line, the search did not run. A wrong CUPTI_PATH would hide a download.
    [[ -n $driver && -z ${CUPTI_PATH-} ]] || fail "$(reason)"
    if [[ $driver == none ]]; then
        driver=13.0 # The book's release, and one that works with no driver.
    elif ((${driver%%.*} < 11)); then
        fail "the driver is for CUDA $driver, and CUPTI 11.8 needs one for CUDA 11 (version 450 or later)"
    fi
    fetch "$(release_for "$driver")"
    locate || fail "$(reason)"
}

case ${1-} in
"") ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac

case $(uname -s)-$(uname -m) in
Linux-x86_64 | Linux-aarch64) ;;
Darwin-*) fail "there is no CUPTI for macOS. Use Linux; the book shows each example's output" ;;
*) fail "this project supports Linux on x86-64 and aarch64 only, and has no CUPTI for $(uname -s) on $(uname -m)" ;;
esac

if ! locate; then
    download
elif has_better_download; then
    # A machine with no network can still trace with the one that it has.
    (download) || echo "warning: CUPTI $(value_of version) stays in use, and cannot read counters" >&2
    locate || fail "$(reason)"
elif [[ $(value_of origin) == "install.sh's folder" ]]; then
    # The search looks at libcupti alone. This replaces the download if any part is damaged.
    fetch "$(value_of version)"
fi

toolkit=$(value_of toolkit)
driver=$(value_of driver)
[[ $driver == none ]] || driver="for CUDA $driver"
printf 'Driver   %s\n' "$driver"
printf 'Toolkit  %s\n' "${toolkit:-none, and none is needed}"
printf 'CUPTI    %s, %s\n' "$(value_of version)" "$(value_of path)"
