"""A user's jobs on the page, from start to end, in Chromium and Firefox."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from browsers import (
    AXIS_Y,
    BROWSERS,
    IDLE_Y,
    STEPS_HEIGHT,
    STREAM_Y,
    Page,
    launch,
    nanoseconds,
)
from conftest import SAMPLES
from made_up import HOSTILE_NAMES, Story, hostile, long_run
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

STARVED = "classifier/0-start.cuprof"


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    return request.param


@pytest.fixture(scope="module")
def tab(browser):
    with launch(browser) as driver:
        yield Page(driver)


@pytest.fixture
def page(tab, request):
    """The page must log nothing, and ask for no other file. SCREENSHOTS names a folder for its last look."""
    tab.messages.clear()
    yield tab
    if folder := os.environ.get("SCREENSHOTS"):
        tab.picture().save(Path(folder) / f"{request.node.name.replace('/', '-')}.png")
    files = tab.run(
        "return performance.getEntriesByType('resource').map((each) => each.name)"
    )
    assert [file for file in files if not file.startswith("data:")] == []
    assert tab.messages == []


def near(time):
    """The page shows three digits."""
    return pytest.approx(time, rel=0.006)


def length(interval):
    return interval[1] - interval[0]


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


def test_a_kernel_has_its_ranges_and_counters(cuprof, page):
    page.open(cuprof.export("html", "sampled.cuprof"))
    page.click(page.section("Kernels").find_element(By.CSS_SELECTOR, "td"))
    assert page.facts()["ranges"] == "product"
    assert float(page.facts()["GPU 0 sm_efficiency"].rstrip("%")) > 50


def test_a_memory_row_leads_to_the_peak(cuprof, page):
    page.open(cuprof.export("html", "train.cuprof"))
    peak = page.table("Memory from the driver")[0]["peak"]
    page.press("GPU 0", "section:nth-last-child(1)")
    seen = set()
    for y in range(STREAM_Y, int(page.rectangle("#timeline")["height"]), 20):
        page.hover(page.point(0.52, y))
        seen.add(page.text("#tooltip"))
    assert f"GPU 0 memory{peak}" in seen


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


@pytest.fixture
def dense_page(browser, page, density):
    """Chromium only imitates a density that it was not started with, and that blurs a canvas."""
    if browser == "chromium" and density != 1:
        with launch(browser, density=density) as driver:
            yield Page(driver)
    else:
        yield page


@pytest.mark.parametrize("density", [1, 1.5, 2])
def test_the_span_under_the_pointer_is_the_one_drawn_there(cuprof, dense_page, density):
    page = dense_page
    # At a step's zoom, most of these kernels are one to four pixels wide.
    page.open(
        cuprof.export("html", "classifier/3-augment.cuprof", "--steps=20..24"),
        density=density,
    )
    # A canvas turns the colour of the tooltip's swatch into numbers.
    script = """const pen = new OffscreenCanvas(1, 1).getContext("2d");
        pen.fillStyle = document.querySelector("#tooltip .swatch").style.background;
        pen.fillRect(0, 0, 1, 1);
        return [document.querySelector("#tooltip").textContent, [...pen.getImageData(0, 0, 1, 1).data]]"""
    # Every column of a span is filled near its foot.
    left, y = page.point(0.5, STREAM_Y + STEPS_HEIGHT + 7)
    picture, tooltips = page.picture(), set()
    for x in range(left - left % 2, left + 48, 2):
        page.hover((x, y))
        tooltip, colour = page.run(script)
        tooltips.add(tooltip)
        # A pixel is the span's colour, thinned with the white of the page.
        drawn = [
            255 - part
            for part in picture.getpixel((int(x * density), int(y * density)))
        ]
        named = [255 - part for part in colour[:3]]
        strength = max(drawn) / max(named)
        if "idle" in tooltip:
            assert max(drawn) < 20
        else:
            assert strength > 0.4
            assert drawn == pytest.approx([strength * part for part in named], abs=8), (
                tooltip
            )
    assert len(tooltips) > 8


def test_deep_ranges_are_folded_until_they_are_wanted(cuprof, page):
    story = Story()
    for depth in range(40):
        story.range(f"depth {depth}", depth, 1000 - depth)
    page.open(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
    folded = page.rectangle("#extent")["height"]
    page.type("/", "depth 39", Keys.ENTER)
    assert page.reload().rectangle("#extent")["height"] > 2 * folded
    # The timeline has scrolled to the held span, which is in its last row.
    page.hover(page.point(0.5, page.rectangle("#timeline")["height"] - 14))
    assert page.text("#tooltip strong") == "depth 39"
    page.run("document.querySelector('#tracks').scrollTop = 0")
    page.settle().drag([page.point(0.1, IDLE_Y - 18)])
    assert page.rectangle("#extent")["height"] == folded


def test_ranges_with_the_same_work_keep_their_order_on_a_stream(cuprof, page):
    story = Story().range("outer", 0, 100).range("inner", 10, 90)
    story.launch(20, 30).kernel("kernel", 50, 1000)
    page.open(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
    page.type("/", "kernel", Keys.ENTER, Keys.ESCAPE)
    below = [page.type(Keys.ARROW_DOWN).text("#details h2") for _ in range(2)]
    assert below == ["outer", "inner"]


def test_a_click_holds_a_gap(cuprof, page):
    story = Story().launch(0, 1000).kernel("first", 1000, 10**6)
    story.launch(9 * 10**6, 9 * 10**6 + 1000).kernel("second", 9 * 10**6 + 2000, 10**7)
    page.open(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
    # Below the stream, only the arrow from the launch is drawn.
    x, y = page.point(0.9, STREAM_Y + 18)
    between = (x - 6, y - 3, x + 6, y + 3)
    before = page.picture().crop(between)
    page.drag([page.point(0.5, STREAM_Y)]).hover(page.point(0.05, STREAM_Y))
    assert page.text("#tooltip strong") == "first"
    assert page.text("#details h2") == "Idle for 8.00 ms"
    assert page.text("#details li.part") == "8.00 ms: the host was busy outside CUDA"
    assert page.facts()["ended by"] == "second"
    assert page.picture().crop(between) != before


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


def test_find_counts_and_steps_through_matches(cuprof, page):
    story = Story()
    for index, name in enumerate(["Needle a", "hay", "needle b", "hay", "needle c"]):
        story.launch(1000 * index, 1000 * index + 10)
        story.kernel(
            name, 1000 * index + 100, 1000 * index + 900, stream=7 + index // 2 % 2
        )
    page.open(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
    page.type("/", "NEEDLE")
    assert page.text("#match-count") == "3 matches"
    for step, count, name in [
        (lambda: page.type(Keys.ENTER), "1 of 3", "Needle a"),
        (lambda: page.click("#next-match"), "2 of 3", "needle b"),
        (lambda: page.click("#next-match"), "3 of 3", "needle c"),
        (lambda: page.click("#next-match"), "1 of 3", "Needle a"),
        (lambda: page.click("#previous-match"), "3 of 3", "needle c"),
    ]:
        step()
        assert (page.text("#match-count"), page.text("#details h2")) == (count, name)
    page.click("#find").type(Keys.END, "s")
    assert page.text("#match-count") == "0 matches"


def test_the_mouse_zooms_and_moves(cuprof, page):
    page.open(cuprof.export("html", "sampled.cuprof", "--range", "product"))
    whole = page.interval()
    origin = ScrollOrigin.from_viewport(*page.point(0.25, STREAM_Y))
    ActionChains(page.driver).key_down(Keys.CONTROL).scroll_from_origin(
        origin, 0, -400
    ).key_up(Keys.CONTROL).perform()
    close = page.interval()
    assert length(close) < length(whole) / 4
    assert close[0] + length(close) / 4 == pytest.approx(
        whole[0] + length(whole) / 4, abs=length(whole) / 200
    )
    page.drag([page.point(share, AXIS_Y) for share in (0.9, 0.6, 0.4)])
    assert page.interval()[0] == pytest.approx(sum(close) / 2, abs=length(close) / 100)
    assert page.press("Show all").interval() == whole


def test_a_reload_and_a_colleague_get_the_same_view(cuprof, page):
    path = cuprof.export("html", STARVED)
    page.open(path).press("Slowest").type("/", "gelu", Keys.ENTER, Keys.ENTER).press(
        "Select this view"
    )
    page.press("Busy flame graph").press("train.py:66", ".flame")

    def seen():
        parts = [
            "#view-status",
            "#match-count",
            "#details",
            "#clear-selection",
            "#panel",
            "#zoomed-frame",
        ]
        return [page.text(part) for part in parts]

    before, address = seen(), page.address()
    assert "gelu" in page.text("#details h2") and "train.py:66" in before[-1]
    page.reload()
    assert seen() == before
    page.open(address, width=900)
    assert seen() == before

    first_view = page.open(path).interval()
    page.open(
        path.as_uri() + '#view=9-x&span=0-99999999&loop=7&panel=no&find={"text":7}'
    )
    assert page.interval() == first_view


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


def test_an_explained_kernel_has_its_roofline_and_source(cuprof, page):
    (kernel,) = cuprof.report("transpose-1.cuprof")["explanations"]
    page.open(cuprof.export("html", "transpose-1.cuprof"))
    assert page.text(".finding").startswith("Uncoalesced access")
    hottest = max(page.table("transpose"), key=lambda row: int(row["samples"][:-1]))
    assert (hottest["line"], hottest["source"]) == (
        "transpose.cu:14",
        kernel["hot_lines"][0]["source"]["text"],
    )

    # The kernel is below the roof by the factor that it would gain at the roofline.
    decades = [
        float(line.get_attribute("y1")) for line in page.all(".roofline .grid")[-2:]
    ]
    headroom = page.one(".roofline .headroom")
    below = float(headroom.get_attribute("y1")) - float(headroom.get_attribute("y2"))
    diagnosis = kernel["diagnosis"]
    assert 10 ** (below / (decades[0] - decades[1])) == near(
        diagnosis["duration_ns"] / diagnosis["time_at_limit_ns"]
    )


@pytest.mark.parametrize(
    ("arguments", "share", "reason"),
    [
        ("duty.cuprof", 0.75, "not traced"),
        ("killed.cuprof", 0.95, "lost"),
        ("tour.cuprof graph.cuprof", 0.5, "not traced"),
    ],
)
def test_time_with_no_data_does_not_look_idle(cuprof, page, arguments, share, reason):
    page.open(cuprof.export("html", *arguments.split()))
    assert page.texts(".warning") == [
        f"⚠ Warning: {text}" for text in cuprof.report(*arguments.split())["warnings"]
    ]
    x, y = page.point(share, IDLE_Y)
    assert len(page.picture().crop((x - 4, y - 4, x + 4, y + 4)).getcolors()) > 1
    page.drag([(x, y)])
    assert page.text("#details h2") == reason
    page.press("Select it")
    gpu = page.table("GPU time")[0]
    assert gpu["idle"] == gpu["in use"] == "-" or gpu["in use"] == "100%"
    assert nanoseconds(gpu["no data"]) == near(length(page.interval("select")))


def test_time_that_the_flags_left_out_is_marked(cuprof, page):
    story = Story()
    for start in (0, 4000, 8000):
        story.range("other" if start == 4000 else "wanted", start, start + 2000)
        story.launch(start + 10, start + 20).kernel("kernel", start + 100, start + 1900)
    page.open(
        cuprof.export(
            "html", story.save(cuprof.folder / "made.cuprof"), "--range=wanted"
        )
    )
    page.drag([page.point(0.5, STREAM_Y)])
    assert (page.text("#details h2"), page.facts()["duration"]) == (
        "not exported",
        "6.00 µs",
    )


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


def test_the_keyboard_alone_does_a_job(cuprof, page):
    page.open(cuprof.export("html", STARVED))

    def tab_to(text):
        for _ in range(40):
            if page.type(Keys.TAB).driver.switch_to.active_element.text.startswith(
                text
            ):
                return page.type(Keys.ENTER)
        pytest.fail(f"Tab does not reach {text!r}")

    tab_to("Launch-bound")
    assert "launches came too slowly" in page.text("#details .part strong")
    page.type(Keys.ARROW_DOWN)
    first = page.facts()
    assert first["track"] == "GPU 0 stream 7"
    page.type(Keys.ARROW_RIGHT, "f", "m")
    second = page.facts()
    assert nanoseconds(second["start"]) > nanoseconds(first["start"])
    assert length(page.interval("select")) == near(nanoseconds(second["duration"]))
    assert length(page.interval()) < 1.1 * length(page.interval("select"))
    tab_to("Busy flame graph")
    assert page.texts(".flame button")[-1].startswith(page.text("#details h2"))
    page.type(Keys.ESCAPE)
    assert page.text("#panel h2").endswith("in each step")


def test_fingers_do_a_job_on_a_phone(cuprof, page):
    page.open(cuprof.export("html", "train.cuprof"), width=400, height=800, density=2)
    y, view = STREAM_Y + STEPS_HEIGHT, page.interval()

    def path(*shares, y=y):
        return [page.point(share, y) for share in shares]

    page.drag(path(0.4, 0.35, 0.3), path(0.6, 0.65, 0.7), kind="touch")
    close = page.interval()
    assert length(close) == pytest.approx(length(view) / 2, rel=0.1)
    page.drag(path(0.7, 0.6, 0.5), kind="touch")
    assert page.interval()[0] == pytest.approx(
        close[0] + length(close) / 5, abs=length(close) / 20
    )
    page.drag(path(0.2, 0.4, 0.6, y=AXIS_Y), kind="touch")
    assert length(page.interval("select")) == pytest.approx(
        0.4 * length(close), rel=0.05
    )
    page.drag(path(0.5, y=IDLE_Y - STEPS_HEIGHT), kind="touch")
    assert page.text("#details h2").startswith("step ")


@pytest.mark.parametrize("recording", [STARVED, "ranks.cuprof", "products.cuprof"])
def test_nothing_sticks_out_at_400_pixels(cuprof, page, recording):
    page.open(cuprof.export("html", recording), width=400, height=800)
    page.click("#find").type("kernel", Keys.ENTER)
    for tab in page.all("#tabs button"):
        page.click(tab)
        assert page.run("return document.documentElement.scrollWidth") <= 400


def test_dark_mode_is_dark_and_readable(cuprof, browser):
    with launch(browser, is_dark=True) as driver:
        page = Page(driver).open(cuprof.export("html", "train.cuprof"))
        grey = page.picture().convert("L")
        for part in ["#findings", "#step-chart", "#timeline", "#details"]:
            rectangle = page.rectangle(part)
            edges = [
                round(rectangle[edge]) for edge in ("left", "top", "right", "bottom")
            ]
            darkest, lightest = grey.crop(edges).getextrema()
            assert darkest < 45 and 140 < lightest < 245, part


@pytest.fixture(scope="module")
def million(tmp_path_factory):
    folder = tmp_path_factory.mktemp("million")
    recording, out = long_run(folder / "long.cuprof", 1000), folder / "long.html"
    subprocess.run([os.environ["CUPROF"], "export", recording, "-o", out], check=True)
    return out


def test_a_million_kernels_can_be_followed_down_to_one(page, million):
    page.open(million).press("Show all", "#explorer")
    assert page.interval() == [0, 5 * 10**9]
    page.click("#find").type("kernel ")
    assert page.text("#match-count") == "1000000 matches"
    # The last kernel takes 1471 ns, and ends at 5 s.
    page.click("#previous-match")
    assert page.text("#match-count") == "1000000 of 1000000"
    assert length(page.interval()) < 50_000
    assert page.text("#details h2") == "kernel 5"
    expected = {
        "duration": "1.47 µs",
        "start": "4.999998529 s",
        "grid": "10x2",
        "registers": "64",
        "shared memory": "1.00 KiB",
        "occupancy": "50% in theory",
    }
    assert expected.items() <= page.facts().items()


def test_names_stay_text(cuprof, page):
    page.open(cuprof.export("html", hostile(cuprof.folder / "made.cuprof")))
    assert [row["name"] for row in page.table("NVTX ranges")] == HOSTILE_NAMES
    page.hover(page.point(1500 / 8900, STREAM_Y))
    assert page.text("#tooltip strong").startswith("</script>")
    page.click(page.section("Kernels").find_elements(By.CSS_SELECTOR, "td button")[1])
    page.reload()
    assert page.text("#clear-query") == HOSTILE_NAMES[1]
    assert page.facts()["ranges"] == HOSTILE_NAMES[1]
    page.press("Select this view").press("Busy flame graph")
    assert HOSTILE_NAMES[1] in page.text(".flame")
    assert page.all("img") == []
    assert page.driver.title.startswith("cuprof: ")


def test_a_comparison_has_a_page(cuprof, page):
    out = cuprof.folder / "diff.html"
    runs = ["classifier/3-augment.cuprof", "classifier/2-graph.cuprof"]
    command = cuprof.command("diff", *runs, "--fail-above=5", "--html", out)
    result = subprocess.run(
        command, cwd=SAMPLES, capture_output=True, text=True, check=False
    )
    assert result.returncode == 3
    page.open(out)
    assert (
        page.text("#verdict").startswith("Failed: the step")
        and page.text("#verdict") in result.stdout
    )
    step = page.table("The mean step")[0]
    assert (step["after"], page.text("td.worse")) == ("6.44 ms", step["change"])
    assert len(page.all(".step-chart")) == 2
    assert set(page.texts("#panel h2")) == set(
        re.findall(r"\n\n(\S.*)\n  ", result.stdout)
    )


def test_no_figure_is_cut_or_covered_on_a_narrow_screen(cuprof, page):
    page.open(cuprof.export("html", STARVED), width=400, height=800)
    hidden = page.run("""
        const cells = [...document.querySelectorAll("#panel td")];
        const isHidden = (cell) => {
            cell.scrollIntoView({ block: "center" });
            const { right, top, height } = cell.getBoundingClientRect();
            return !cell.contains(document.elementFromPoint(right - 2, top + height / 2));
        };
        const overflows = (box) => box.scrollWidth > box.clientWidth;
        const boxes = [...document.querySelectorAll("#panel .scroller")];
        return [cells.length > 100, cells.filter(isHidden).length, boxes.filter(overflows).length];
    """)
    assert hidden == [True, 0, 0]
