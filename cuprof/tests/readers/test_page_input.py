"""The mouse, the keyboard, fingers and the address each move the view."""

import pytest
from browsers import (
    AXIS_Y,
    IDLE_Y,
    STEPS_HEIGHT,
    STREAM_Y,
    length,
    nanoseconds,
    near,
)
from conftest import STARVED
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin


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
