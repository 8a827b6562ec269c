"""The panels and the chart of steps have the report's figures."""

import re
import subprocess

import pytest
from browsers import (
    AXIS_Y,
    IDLE_Y,
    STEPS_HEIGHT,
    length,
    nanoseconds,
    near,
)
from conftest import SAMPLES, STARVED
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select


@pytest.mark.parametrize("recording", [STARVED, "ranks.cuprof"])
def test_it_has_the_tables_of_the_text_report(cuprof, page, recording):
    page.open(cuprof.export("html", recording))
    for flags, scope in [([], "steps"), (["--whole-run"], "run")]:
        text = subprocess.check_output(
            cuprof.command("report", recording, *flags), cwd=SAMPLES, text=True
        )
        titles = re.findall(r"\n\n(\S.*)\n  ", text)
        Select(page.one("#scope")).select_by_value(scope)
        assert len(titles) > 5
        assert set(titles) <= set(page.texts("h2"))


def test_a_table_sorts_by_value(cuprof, page):
    part = ["train.cuprof", "--range", "step"]
    kernels = cuprof.report(*part)["kernels"]
    page.open(cuprof.export("html", *part))
    assert [int(row["count"]) for row in page.table("Kernels")] == [
        kernel["count"] for kernel in kernels
    ]
    total = page.section("Kernels").find_element(
        By.CSS_SELECTOR, "th:nth-child(2) button"
    )
    page.click(total).click(total)
    # As text, 900 µs would come after 1.50 ms.
    times = [nanoseconds(row["total"]) for row in page.table("Kernels")]
    assert times == near(sorted(kernel["total_ns"] for kernel in kernels))


def test_the_flame_graphs_add_up_to_the_report(cuprof, page):
    report = cuprof.report(STARVED)
    steps, lines = report["steps"][0], report["steady"]["lines"]
    page.open(cuprof.export("html", STARVED))

    def time_of(start):
        frames = [
            text for text in page.texts(".flame button") if text.startswith(start)
        ]
        return (
            sum(nanoseconds(frame.rpartition("(")[2]) for frame in frames)
            * steps["count"]
        )

    page.press("Busy flame graph")
    assert time_of("all") == near(sum(line["gpu_ns"] for line in lines))
    assert time_of("train.py:34") == near(
        next(line["gpu_ns"] for line in lines if line["line"] == 34)
    )
    page.press("Idle flame graph")
    assert time_of("all") == near(steps["idle_ns"])
    assert time_of("train.py:23") == near(
        next(line["idle_ns"] for line in lines if line["line"] == 23)
    )
    assert time_of("dataloader.py") == 0
    page.press("Show libraries")
    assert time_of("dataloader.py") > 0

    page.press("train.py:23", ".flame")
    assert page.rectangle("#zoomed-frame")["width"] == page.rectangle(".flame")["width"]
    page.press("Show on the timeline")
    assert page.text("#details .code").startswith("train.py:23")


def test_the_chart_leads_to_a_step(cuprof, page):
    page.open(cuprof.export("html", "classifier/2-graph.cuprof"))
    typical = page.text("#step-status")
    page.drag([page.point(0.9, 30, "#step-chart")]).hover(page.point(0.5, AXIS_Y))
    number = int(re.match(r"Step (\d+)", page.settle().text("#step-status"))[1])
    assert 190 < number < 205
    page.click("#next-step").drag([page.point(0.5, IDLE_Y - STEPS_HEIGHT)])
    assert page.text("#details h2") == f"step {number + 1}"
    (step,) = cuprof.report("classifier/2-graph.cuprof", f"--steps={number + 1}")[
        "steps"
    ]
    assert nanoseconds(page.facts()["start"]) == pytest.approx(step["start_ns"], abs=1)
    assert nanoseconds(page.facts()["busy"]) == near(step["busy_ns"])
    assert length(page.press("Slowest").interval()) > 15e6
    assert page.press("Typical").text("#step-status") == typical


def test_each_rank_has_its_own_phases(cuprof, page):
    report = cuprof.report("ranks.cuprof", "--whole-run")
    page.open(cuprof.export("html", "ranks.cuprof")).press("Phases by rank")
    Select(page.one("#scope")).select_by_value("run")
    rows = page.table("GPU time of each range")
    assert [row[""] for row in rows] == ["rank 0", "rank 1"]
    for phase in report["ranges"]:
        times = [nanoseconds(row[f" {phase['name']}"]) for row in rows]
        assert sum(times) == near(phase["gpu_ns"])
    assert rows[0][" forward"] != rows[1][" forward"]
    page.press(rows[1][" backward"], "#panel")
    assert page.facts()["track"].startswith("rank 1")
    assert page.facts()["ranges"].endswith("backward")


def test_an_explained_kernel_has_its_roofline_and_source(cuprof, page):
    (kernel,) = cuprof.report("transpose-1.cuprof")["explanations"]
    page.open(cuprof.export("html", "transpose-1.cuprof"))
    assert page.text(".finding").startswith("Uncoalesced access")
    hottest = max(page.table("transpose"), key=lambda row: int(row["samples"][:-1]))
    assert (hottest["line"], hottest["source"]) == (
        "transpose.cu:14",
        kernel["hot_lines"][0]["text"],
    )

    # The kernel is below the roof by the factor that it would gain at the roofline.
    decades = [
        float(line.get_attribute("y1")) for line in page.all(".roofline .grid")[-2:]
    ]
    headroom = page.one(".roofline .headroom")
    below = float(headroom.get_attribute("y1")) - float(headroom.get_attribute("y2"))
    diagnosis = kernel["diagnosis"]
    assert 10 ** (below / (decades[0] - decades[1])) == near(
        diagnosis["duration_ns"] / diagnosis["roofline_ns"]
    )
