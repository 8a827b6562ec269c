#!/usr/bin/env bash
# Renews the picture of cuprof's page, from a sample recording. It needs what test-exports.sh needs and installs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../cuprof/samples"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cargo run --quiet --package cuprof -- export classifier/0-start.cuprof -o "$scratch/page.html"

PYTHONPATH=../tests/readers ../../target/readers/bin/python -B - "file://$scratch/page.html" <<'END'
import sys
from browsers import Page, launch

with launch("chromium") as driver:
    page = Page(driver).open(sys.argv[1], width=1300, height=872).press("Starved")
    page.run("scrollTo(0, 0); document.documentElement.style.scrollbarWidth = 'none'")
    page.settle().settle().picture().save("../../book/src/pictures/cuprof-page.png", optimize=True)
END
