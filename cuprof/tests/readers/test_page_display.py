"""The page is readable on a narrow screen, in dark mode, and with any names."""

import pytest
from browsers import (
    STREAM_Y,
    Page,
    launch,
)
from conftest import STARVED
from made_up import HOSTILE_NAMES, hostile
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By


@pytest.mark.parametrize("recording", [STARVED, "ranks.cuprof", "products.cuprof"])
def test_nothing_sticks_out_at_400_pixels(cuprof, page, recording):
    page.open(cuprof.export("html", recording), width=400, height=800)
    page.click("#find").type("kernel", Keys.ENTER)
    for tab in page.all("#tabs button"):
        page.click(tab)
        assert page.run("return document.documentElement.scrollWidth") <= 400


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
