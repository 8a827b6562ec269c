"""The page, in Chromium."""

import os
import re
import shutil

import pytest
from made_up import HOSTILE_NAMES, Story, hostile, long_run
from playwright.sync_api import expect, sync_playwright

# The middle of the first track, and of the timeline's width.
FIRST_ROW, NAMES_WIDTH = 52, 230


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    chromium = chromium or shutil.which("google-chrome")
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page. It must ask for no other file, and have no error."""
    page = browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True)
    requests, errors = [], []
    page.on("request", lambda it: requests.append(it.url))
    page.on("pageerror", lambda it: errors.append(it))
    page.on("console", lambda it: errors.append(it.text))

    def visit(path):
        page.goto(path.as_uri())
        expect(page.locator("#status")).to_contain_text("Showing", timeout=120_000)
        return page

    yield visit
    page.close()
    assert (len(requests), errors) == (1, [])


def shown(page):
    """The seconds at which the visible part starts and ends, once it is drawn."""
    page.evaluate("new Promise(requestAnimationFrame)")
    times = re.findall(r"([\d.]+) (\w?)s", page.inner_text("#status"))[-2:]
    scale = {"": 1, "m": 1e-3, "µ": 1e-6, "n": 1e-9}
    return [float(number) * scale[unit] for number, unit in times]


def place(page, share, y):
    """That share of the way along the timeline."""
    box = page.locator("canvas").bounding_box()
    return box["x"] + NAMES_WIDTH + share * (box["width"] - NAMES_WIDTH), box["y"] + y


def colours_of_row(page, y):
    return page.evaluate(
        """([x, y]) => {
            const canvas = document.querySelector("canvas");
            const { data } = canvas.getContext("2d").getImageData(x, y, canvas.width - x, 1);
            return new Set(new Uint32Array(data.buffer)).size;
        }""",
        [NAMES_WIDTH, y],
    )


def column(page, title, index):
    section = page.locator("section", has=page.locator("h2", has_text=title))
    return section, section.locator(f"td:nth-child({index})")


def test_it_has_the_report_and_sorts_by_value(cuprof, visit):
    part = ["train.cuprof", "--range", "step"]
    page, report = visit(cuprof.export("html", *part)), cuprof.report(*part)
    expect(page.locator("#ending")).to_contain_text(report["findings"][0]["evidence"])
    section, counts = column(page, "Kernels", 1)
    section.get_by_text("Show all").click()
    expect(counts).to_have_text([str(it["count"]) for it in report["kernels"]])

    # As text, 900 µs would come after 1.50 ms.
    by_total = sorted(report["kernels"], key=lambda it: it["total_ns"])
    section.get_by_role("button", name="total").click()
    section.get_by_role("button", name="total").click()
    # A name can have a label before it.
    names = [re.compile(f"(^|: ){re.escape(it['name'])}$") for it in by_total]
    expect(column(page, "Kernels", 8)[1]).to_have_text(names)

    tables = ["kernels", "copies", "calls", "ranges"]
    spans = sum(it["count"] for table in tables for it in report[table])
    on_gpu = sum(it["count"] for it in report["ranges"])
    expect(page.locator("#status")).to_contain_text(f"{spans + on_gpu} spans")


def test_a_loops_page_has_its_step_and_its_lines(cuprof, visit):
    page = visit(cuprof.export("html", "classifier/2-graph.cuprof"))
    expect(page.locator("h2").first).to_contain_text("A step takes 6.44 ms")
    lines = column(page, "Lines, in each step", 6)[1]
    expect(lines.first).to_contain_text("train.py:70  for step")


def test_it_zooms_moves_and_describes(cuprof, visit):
    page = visit(cuprof.export("html", "sampled.cuprof", "--range", "product"))
    start, end = shown(page)
    page.mouse.move(*place(page, 0, FIRST_ROW))
    page.mouse.wheel(0, -600)
    expect(page.locator("#status")).not_to_contain_text(re.compile(r"Showing \d{3} ms"))
    near = shown(page)
    assert near[0] == pytest.approx(start, abs=0.005)
    assert near[1] - near[0] < (end - start) / 4

    page.mouse.move(*place(page, 0.9, FIRST_ROW))
    page.mouse.down()
    page.mouse.move(*place(page, 0.4, FIRST_ROW))
    page.mouse.up()
    assert shown(page)[0] == pytest.approx(sum(near) / 2, abs=0.001)
    page.keyboard.press("0")
    assert shown(page) == [start, end]

    details = set()
    for y in range(FIRST_ROW, int(page.locator("canvas").bounding_box()["height"]), 20):
        page.mouse.move(*place(page, 0.97, y))
        details.add(page.inner_text("#details").split("\n")[0])
    assert details > {
        "product",
        "cudaDeviceSynchronize",
        "GPU 0 sm_efficiency (percent)",
    }


def test_a_million_kernels_can_be_followed_down_to_one(cuprof, visit):
    page = visit(cuprof.export("html", long_run(cuprof.folder / "long.cuprof", 1000)))
    expect(page.locator("#status")).to_contain_text("2020000 spans")
    assert shown(page) == [0, 5]
    assert colours_of_row(page, FIRST_ROW) > 1
    page.fill("#find", "no such name")
    shown(page)
    faded = page.locator("canvas").screenshot()
    page.fill("#find", "KERNEL 3")
    shown(page)
    assert page.locator("canvas").screenshot() != faded

    # The last kernel takes 1471 ns, and ends at 5 s.
    page.locator("canvas").focus()
    for key in 19 * "wdddddd":
        page.keyboard.press(key)
    page.mouse.dblclick(*place(page, 0.95, FIRST_ROW))
    shown(page)
    page.mouse.move(*place(page, 0.5, FIRST_ROW))
    details = page.locator("#details")
    expect(details).to_contain_text("kernel 5\n1.47 µs from 4.999998529 s")
    for fact in ["grid 10x2x1", "registers 64", "shared_bytes 1,024", "percent 50"]:
        expect(details).to_contain_text(fact)


def test_an_arrow_leads_from_a_launch_to_its_kernel(cuprof, visit):
    story = Story().launch(0, 10).kernel("kernel", 990, 1000)
    page = visit(cuprof.export("html", story.save(cuprof.folder / "made.cuprof")))
    shown(page)
    # Between the two tracks, nothing else is drawn.
    assert colours_of_row(page, FIRST_ROW + 11) > 1


def test_names_stay_text(cuprof, visit):
    page = visit(cuprof.export("html", hostile(cuprof.folder / "made.cuprof")))
    assert column(page, "Kernels", 8)[1].all_text_contents() == HOSTILE_NAMES
    page.mouse.move(*place(page, 1500 / 8900, FIRST_ROW))
    expect(page.locator("#details")).to_contain_text(HOSTILE_NAMES[1])
    assert page.locator("img").count() == 0
    assert page.title().startswith("cuprof: ")
