#!/usr/bin/env bash
# Tests the build for aarch64 on an x86-64 machine, under QEMU and with glibc 2.28.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Every command selects the whole workspace, so that all share one build of each dependency.
cargo() {
    scripts/for-aarch64.sh cargo "$1" --locked --workspace "${@:2}"
}

cargo build --bins --examples
cargo test --test layouts --test releases -- --include-ignored
cargo test --lib -- --include-ignored layout_test
# QEMU can hang in a child that is forked while another thread runs. It also starts each program
# through a script, so an exec of a file that is no program succeeds.
cargo test --test callbacks --test catalogue --test injection --test records --test trace -- \
    --skip a_child_that_was_forked_before_cuda_started --skip an_exec_of_a_missing_file

scripts/build-wheel.sh aarch64
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m zipfile --extract target/wheels/cuprof-*-manylinux_2_28_aarch64.whl "$scratch"
CUPROF_UNDER_TEST=$(echo "$scratch"/cuprof-*.data/scripts/cuprof)
chmod +x "$CUPROF_UNDER_TEST"
export CUPROF_UNDER_TEST

# cuprof's helper for signals cannot start under QEMU, and these two tests see the warning about that.
cargo test --test command -- recording:: own_profiler:: samples::each_has endings::exec_loses_nothing \
    --skip the_programs_streams_and_status_are_its_own --skip the_summary_is_the_report
