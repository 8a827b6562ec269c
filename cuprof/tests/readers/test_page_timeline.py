"""The timeline draws spans, names them, and holds their details."""

import os
import subprocess

import pytest
from browsers import (
    IDLE_Y,
    STEPS_HEIGHT,
    STREAM_Y,
    Page,
    launch,
    length,
)
from made_up import Story, long_run
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By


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


def test_a_kernel_has_its_ranges_and_counters(cuprof, page):
    page.open(cuprof.export("html", "sampled.cuprof"))
    page.click(page.section("Kernels").find_element(By.CSS_SELECTOR, "td"))
    assert page.facts()["ranges"] == "product"
    assert float(page.facts()["GPU 0 sm_efficiency"].rstrip("%")) > 50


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
