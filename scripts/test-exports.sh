#!/usr/bin/env bash
# Usage: test-exports.sh [PYTEST_ARGUMENT...]
#
# Has Perfetto, DuckDB, Spark, Holistic Trace Analysis, Chromium, Firefox and LibreOffice read what cuprof and the book's profiler
# export. The first four are downloaded. The others have to be installed, with chromedriver, geckodriver and Java 17.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tests=cuprof/tests/readers
python=target/readers/bin/python
[[ -x $python ]] || python3 -m venv target/readers
"$python" -m pip install --quiet --disable-pip-version-check --requirement "$tests/requirements.txt"

# Some of the recordings are too long for a debug build.
cargo build --package cuprof --profile bundle
cargo build --example step5
cargo build --package cupti-host
CUPROF=$PWD/target/bundle/cuprof "$python" -B -m pytest -p no:cacheprovider --quiet "$tests" "$@"
