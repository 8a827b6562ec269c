"""The tables follow a selected stretch."""

import pytest
from browsers import (
    STREAM_Y,
    length,
    nanoseconds,
    near,
)
from conftest import STARVED


@pytest.mark.parametrize("recording", [STARVED, "train.cuprof"])
def test_the_tables_of_a_selection_are_the_reports(cuprof, page, recording):
    page.open(cuprof.export("html", recording)).type("ss")
    view = page.interval()
    page.drag([page.point(share, STREAM_Y) for share in (0.2, 0.5, 0.8)])
    start, end = page.interval("select")
    assert (start - view[0], end - view[0]) == pytest.approx(
        (0.2 * length(view), 0.8 * length(view)), rel=0.01
    )

    report = cuprof.report(
        recording, "--whole-run", f"--from={start}ns", f"--to={end}ns"
    )
    for title, rows, name in [
        ("Kernels", "kernels", "name"),
        ("Blocked", "calls", "function"),
    ]:
        # A kernel's label can come before its name, as in the report's table.
        shown = {
            row[name].split(": ")[-1]: (int(row["count"]), nanoseconds(row["total"]))
            for row in page.table(title)
        }
        assert shown == {
            row["name"]: (row["count"], near(row["total_ns"])) for row in report[rows]
        }
    (gpu,) = page.table("GPU time, in the selection")
    assert nanoseconds(gpu["busy"]) == pytest.approx(
        report["gpus"][0]["busy_ns"], rel=0.03
    )
    assert nanoseconds(gpu["idle"]) == near(report["gpus"][0]["idle_ns"])
    if report["lines"]:
        shown = {
            row["line"].split()[0]: int(row["kernels"]) for row in page.table("Lines")
        }
        expected = {
            f"train.py:{row['line']}": row["kernels"]
            for row in report["lines"]
            if row["kernels"]
        }
        assert {line: count for line, count in shown.items() if count} == expected
    else:
        shown = {
            row["name"]: nanoseconds(row["host time"]) for row in page.table("NVTX")
        }
        assert shown == {row["name"]: near(row["host_ns"]) for row in report["ranges"]}

    page.click("#clear-selection")
    assert page.section("Kernels, in each step")
