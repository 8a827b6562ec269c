"""The tables follow a selected stretch."""

import pytest
from browsers import (
    STREAM_Y,
    length,
    nanoseconds,
    near,
)
from conftest import STARVED
from made_up import late_rank
from selenium.webdriver.common.by import By

BYTES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def open_selection(cuprof, page, files, start, end):
    """Opens the page with this stretch selected, and returns the report of the same stretch."""
    page.open(f"{cuprof.export('html', *files).as_uri()}#select={start}-{end}")
    return cuprof.report(*files, "--whole-run", f"--from={start}ns", f"--to={end}ns")


def size(text):
    number, unit = text.split()
    return float(number) * BYTES[unit]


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


def test_memory_has_the_peak_of_the_selection(cuprof, page):
    whole = cuprof.report("train.cuprof")
    page.open(cuprof.export("html", "train.cuprof")).press(
        "GPU 0", "#panel > :last-child"
    )
    # The stretch ends before the run's peak.
    end = round(nanoseconds(page.facts()["start"])) - 1000
    start = end - 10**8
    on_gpu = open_selection(cuprof, page, ["train.cuprof"], start, end)["memory"][0]
    assert 0 < on_gpu["peak_bytes"] < whole["memory"][0]["peak_bytes"]
    row = page.table("Memory from the driver, in the selection")[0]
    assert size(row["peak"]) == near(on_gpu["peak_bytes"])
    page.click(page.section("Memory from").find_element(By.CSS_SELECTOR, "td"))
    assert page.facts()["value"] == row["peak"]
    assert start <= nanoseconds(page.facts()["start"]) < end
    assert f"peak {row['peak']}" in page.drawn_texts()


def test_memory_has_no_peak_where_nothing_was_traced(cuprof, page):
    def has_row():
        page.press("Select this view")
        return any(
            f"process {first['pid']}" in text
            for text in page.texts("#panel > :last-child td")
        )

    files = ["tour.cuprof", "graph.cuprof"]
    first, _ = cuprof.report(*files)["processes"]
    page.open(cuprof.export("html", *files)).press("Show all", "#explorer")
    assert has_row()
    # The first process has ended by the end of the second.
    page.type("w" * 5 + "d" * 100)
    assert not has_row()


@pytest.mark.parametrize("recording", ["classifier/2-graph.cuprof", "whole.cuprof"])
def test_graphs_follow_the_selection(cuprof, page, recording):
    whole = cuprof.report(recording)
    page.open(cuprof.export("html", recording))
    page.click(page.section("Graphs").find_element(By.CSS_SELECTOR, "td"))
    page.type("fssss")
    report = open_selection(cuprof, page, [recording], *page.interval())
    (graph,), (row,) = report["graphs"], page.table("Graphs, in the selection")
    assert int(row["launches"]) == graph["launches"] < whole["graphs"][0]["launches"]
    assert row["kernels"] == str(graph["kernels"] or "-")
    assert nanoseconds(row["GPU time"]) == near(graph["gpu_ns"])
    page.click("#clear-selection")
    assert page.table("Graphs")[0]["graph"] == row["graph"]


def test_ranks_and_collectives_follow_the_selection(cuprof, page):
    files = late_rank(cuprof.folder)
    report = open_selection(cuprof, page, files, 110 * 10**6, 140 * 10**6)
    fields = {
        "compute": "compute_ns",
        "collectives": "collective_ns",
        "exposed": "exposed_collective_ns",
        "idle": "idle_ns",
    }
    for row, rank in zip(page.table("Ranks, in the"), report["ranks"], strict=True):
        assert int(row["rank"]) == rank["rank"]
        for heading, field in fields.items():
            assert nanoseconds(row[heading]) == near(rank[field]), heading
    (collective,), (row,) = report["collectives"], page.table("Collectives, in the")
    assert (row["operation"], int(row["count"])) == ("all_reduce", 6)
    assert nanoseconds(row["total"]) == near(collective["total_ns"])
    assert page.text("#panel > .note").endswith(
        "clear it: Steps · Late ranks · Longest gaps"
    )


def test_sampled_counters_follow_the_selection(cuprof, page):
    page.open(cuprof.export("html", "sampled.cuprof"))
    page.press("sm_efficiency", "#panel")
    facts = page.facts()
    peak = round(nanoseconds(facts["start"]) + nanoseconds(facts["duration"]) / 2)
    report = open_selection(
        cuprof, page, ["sampled.cuprof"], peak - 10**8, peak + 10**8
    )
    rows = {row["metric"]: row for row in page.table("Sampled counters, in the")}
    assert len(rows) == len(report["samples"])
    (metric,) = [row for row in report["samples"] if row["name"] == "sm_efficiency"]
    assert rows["GPU 0 sm_efficiency"] == {
        "samples": str(metric["count"]),
        "mean": f"{metric['mean']:.1f}%",
        "peak": f"{metric['peak']:.1f}%",
        "metric": "GPU 0 sm_efficiency",
    }


def test_what_cannot_follow_the_selection_says_so(cuprof, page):
    page.open(cuprof.export("html", "measured.cuprof"))
    assert not page.all("#panel > .note")
    page.press("Select this view")
    assert "Measured kernels · Their counters" in page.text("#panel > .note")
    page.open(cuprof.export("html", "transpose-1.cuprof")).press("Select this view")
    assert "of the whole run" in page.text("#panel > .note")


@pytest.mark.parametrize(
    ("recording", "title", "heading"),
    [
        (STARVED, "Kernels", "name"),
        ("compiled.cuprof", "Compiled", "operation and kernel"),
    ],
)
def test_a_selection_names_kernels_as_the_report_does(
    cuprof, page, recording, title, heading
):
    page.open(cuprof.export("html", recording))
    names = {row[heading] for row in page.table(title)}
    assert any(": " in name for name in names)
    page.type("ss").press("Select this view")
    assert {row[heading] for row in page.table(title)} == names
