"""Findings and rows lead to their places on the timeline, and back."""

import re

import pytest
from browsers import (
    STREAM_Y,
    length,
    nanoseconds,
)
from conftest import STARVED
from made_up import Story
from selenium.webdriver.common.by import By


def test_from_a_finding_to_its_line_and_back(cuprof, page):
    report = cuprof.report(STARVED)
    page.open(cuprof.export("html", STARVED))
    assert page.texts(".finding p:first-child") == [
        finding["evidence"] for finding in report["findings"]
    ]
    assert page.is_in_sight("#findings") and page.is_in_sight("#timeline")
    assert length(page.interval()) == pytest.approx(
        report["steps"][0]["mean_ns"], rel=0.1
    )

    page.press("Starved")
    assert page.text("#details h2").startswith("Idle for")
    assert "the host was busy outside CUDA" in page.text("#details .part strong")
    assert page.facts()["ended by"] == "host to device"
    line = page.text("#details .code")
    assert re.match(r"train\.py:(2\d|63)  \w", line)

    page.press("Lines", "#details")
    assert page.driver.switch_to.active_element.get_property("textContent") == line
    assert page.is_in_sight("#panel tr[aria-current=true]")
    page.press("Starved", "#details")
    assert page.driver.switch_to.active_element.text == "Starved"


@pytest.mark.parametrize(
    "recording",
    [
        "classifier/2-graph.cuprof",
        "ranks.cuprof",
        "compiled.cuprof",
        "measured.cuprof",
        "sampled.cuprof",
        "tour.cuprof",
    ],
)
def test_every_row_leads_to_a_span_that_leads_back(cuprof, page, recording):
    page.open(cuprof.export("html", recording))
    outcomes = page.run("""
        return [...document.querySelectorAll("#panel tbody tr")].map((row) => {
            row.click();
            const isOfCounter = document.querySelector("#matches").hidden && row.matches(".leads");
            return [row.closest("section").firstChild.textContent, row.textContent, isOfCounter, row.ariaCurrent];
        })""")
    assert len(outcomes) > 10
    for title, row, is_of_counter, is_marked in outcomes:
        if title.startswith(("Memory", "Sampled counters")):
            assert is_of_counter, (title, row)
        else:
            assert is_marked == "true", (title, row)


def test_from_a_kernels_row_to_its_call_and_stack(cuprof, page):
    kernel = cuprof.report(STARVED)["kernels"][0]
    page.open(cuprof.export("html", STARVED))
    before = page.interval()
    page.click(page.section("Kernels").find_element(By.CSS_SELECTOR, "td"))
    assert page.is_in_sight("#timeline")
    assert page.text("#match-count").endswith(f" of {kernel['count']}")
    assert page.text("#details h2") == kernel["label"]
    assert "in Block.forward" in page.text("#details ol")
    assert page.facts()["registers"] == str(kernel["registers"])
    start, end = page.interval()
    assert start < nanoseconds(page.facts()["start"]) < end

    page.press("cudaLaunchKernel", "#details")
    assert page.text("#details h2") == "cudaLaunchKernel"
    assert page.facts()["launched"] == kernel["label"]
    page.address()
    page.driver.back()
    assert page.interval() == before
    assert not page.one("#matches").is_displayed()


def test_a_memory_row_leads_to_the_peak(cuprof, page):
    page.open(cuprof.export("html", "train.cuprof"))
    peak = page.table("Memory from the driver")[0]["peak"]
    page.press("GPU 0", "section:nth-last-child(1)")
    seen = set()
    for y in range(STREAM_Y, int(page.rectangle("#timeline")["height"]), 20):
        page.hover(page.point(0.52, y))
        seen.add(page.text("#tooltip"))
    assert f"GPU 0 memory{peak}" in seen


def test_a_late_rank_leads_to_its_collective(cuprof, page):
    files = []
    for rank in (0, 1):
        story = Story(pid=100 + rank)
        story.identity |= {"rank": rank, "world_size": 2}
        for step in range(20):
            start = step * 10**7
            computed = start + 10**6 + rank * (4 if step == 12 else 1) * 10**6
            story.launch(start, start + 10).kernel("compute", start + 100, computed)
            story.launch(start + 20, start + 30)
            story.kernel("ncclDevKernel_AllReduce_Sum_f32", computed, start + 9 * 10**6)
        files.append(story.save(cuprof.folder / f"{rank}.cuprof"))
    latest = max(cuprof.report(*files)["late_ranks"], key=lambda row: row["late_ns"])
    page.open(cuprof.export("html", *files))
    page.click(page.section("Late ranks").find_element(By.CSS_SELECTOR, "td"))
    facts = page.facts()
    assert facts["track"].startswith("rank 1") and facts["collective"] == "all_reduce"
    assert (facts["step"], facts["duration"]) == (str(latest["step"]), "4.00 ms")
    page.press("all_reduce", "#panel")
    assert page.text("#match-count").endswith(" of 40")


def test_the_tables_and_the_axis_agree_with_several_files(cuprof, page):
    early = Story(pid=1, started=10**18).launch(0, 10).kernel("early", 20, 3 * 10**9)
    late = (
        Story(pid=2, started=10**18 + 2 * 10**9)
        .launch(0, 10)
        .kernel("before", 20, 10**8)
    )
    late.launch(5 * 10**8, 5 * 10**8 + 10).kernel("after", 5 * 10**8 + 20, 6 * 10**8)
    files = [
        early.save(cuprof.folder / "a.cuprof"),
        late.save(cuprof.folder / "b.cuprof"),
    ]
    page.open(cuprof.export("html", *files))
    assert [gap["at"] for gap in page.table("Longest gaps")] == ["2.1000 s"]
    page.click(page.section("Longest gaps").find_element(By.CSS_SELECTOR, "td"))
    assert (page.facts()["start"], page.facts()["ended by"]) == (
        "2.100000000 s",
        "after",
    )
