#!/usr/bin/env bash
# Renews the picture of cuprof's page, from a sample recording. It needs Chromium.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../cuprof/samples"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cargo run --quiet --package cuprof -- export sampled.cuprof --from 4733ms --to 4784ms -o "$scratch/page.html"

flags=(--headless --disable-background-networking --hide-scrollbars --user-data-dir="$scratch/profile")
((EUID != 0)) || flags+=(--no-sandbox)
chromium "${flags[@]}" --window-size=1200,522 --virtual-time-budget=5000 \
    --screenshot=../../book/src/pictures/cuprof-page.png "file://$scratch/page.html"
