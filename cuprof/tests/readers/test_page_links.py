"""Findings and rows lead to their places on the timeline, and back."""

import re

import pytest
from browsers import (
    length,
    nanoseconds,
)
from conftest import SAMPLES, STARVED
from made_up import Story, late_rank, on_another_host
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select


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
def test_every_row_leads_to_a_place_that_leads_back(cuprof, page, recording):
    page.open(cuprof.export("html", recording))
    outcomes = page.run("""
        return [...document.querySelectorAll("#panel tbody tr")].map((row) => {
            row.click();
            return [row.closest("section").firstChild.textContent, row.textContent, row.ariaCurrent];
        })""")
    assert len(outcomes) > 10
    for title, row, is_marked in outcomes:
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


def test_from_a_memory_row_to_its_peak_and_back(cuprof, page):
    page.open(cuprof.export("html", "ranks.cuprof"))
    rows = page.table("Memory from the driver")
    index, row = next(
        (index, row)
        for index, row in enumerate(rows)
        if "rank 1" in row["process"] and row["where"] == "GPU 0"
    )
    links = page.section("Memory from").find_elements(By.CSS_SELECTOR, "td button")
    page.click(links[index]).reload()
    assert page.text("#details h2") == "Peak of GPU 0 memory"
    facts = page.facts()
    assert (facts["value"], facts["track"]) == (row["peak"], "rank 1, GPU 0 memory")
    y = page.drawn_texts()[f"peak {row['peak']}"]
    page.hover(page.point(0.502, y))
    assert page.text("#tooltip") == f"GPU 0 memory{row['peak']}"

    page.press("Memory from the driver", "#details")
    focused = page.driver.switch_to.active_element.find_element(
        By.XPATH, "ancestor::tr"
    )
    assert focused.get_property("textContent") == "".join(row.values())

    page.type(Keys.ESCAPE)
    assert f"peak {row['peak']}" not in page.drawn_texts()
    page.drag([page.point(0.5, y)])
    assert page.facts() == facts


def test_a_sampled_counter_leads_to_its_own_files_track(cuprof, page):
    second = cuprof.folder / "second.cuprof"
    sampled = (SAMPLES / "sampled.cuprof").read_bytes()
    second.write_bytes(on_another_host(sampled, "second-host"))
    page.open(cuprof.export("html", "tour.cuprof", "sampled.cuprof", second))
    rows = page.table("Sampled counters")
    links = page.section("Sampled counters").find_elements(By.CSS_SELECTOR, "td button")
    assert len(links) == len(rows) == 8
    for row, link in zip(rows, links):
        page.click(link)
        is_of_second = "second.cuprof" in row["metric"]
        assert ("second-host" in page.facts()["track"]) == is_of_second


def test_the_smaller_causes_lead_to_those_causes_alone(cuprof, page):
    page.open(cuprof.export("html", "train.cuprof"))
    _, *larger, smaller = page.texts("#overview td:last-child")
    assert larger and smaller == "idle: smaller causes"

    def count_matches(row):
        return int(page.press(row, "#overview").text("#match-count").split()[-1])

    counts = [count_matches(row) for row in [*larger, smaller]]
    assert page.texts("#overview [aria-current=true] td:last-child") == [smaller]
    page.press("Idle flame graph").press("Show on the timeline")
    # Start-up has further causes, which no row of the steps stands for.
    assert counts[-1] > 0 and sum(counts) <= int(page.text("#match-count").split()[-1])


def test_choosing_a_rank_scrolls_to_its_tracks(cuprof, page):
    def top_heading():
        texts = page.settle().drawn_texts()
        return min(
            (text for text in texts if re.match(r"rank \d:", text)), key=texts.get
        )

    page.open(cuprof.export("html", "ranks.cuprof"), height=600)
    for rank in ("rank 1", "rank 0"):
        Select(page.one("#loop")).select_by_visible_text(rank)
        assert top_heading().startswith(rank)
    page.press("Phases by rank").press("rank 1", "#panel")
    assert page.facts()["track"].startswith("rank 1")
    assert Select(page.one("#loop")).first_selected_option.text == "rank 1"
    assert any(text.startswith("rank 1, GPU 0") for text in page.drawn_texts())


def test_a_late_rank_leads_to_its_collective(cuprof, page):
    files = late_rank(cuprof.folder)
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
