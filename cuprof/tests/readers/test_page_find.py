"""The find box counts its matches, and steps through them."""

from conftest import STARVED
from made_up import Story
from selenium.webdriver import Keys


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


def test_find_matches_source_lines_and_functions(cuprof, page):
    def count_matches(text):
        page.type(Keys.ESCAPE, Keys.ESCAPE, "/", text)
        return int(page.text("#match-count").split()[0])

    lines = cuprof.report(STARVED, "--whole-run")["lines"]
    kernels = sum(line["kernels"] for line in lines if line["line"] == 34)
    page.open(cuprof.export("html", STARVED))
    # The line's calls and gaps match too.
    at_line = count_matches("train.py:34")
    assert 0 < kernels <= at_line
    assert page.type(Keys.ENTER).text("#details .code").startswith("train.py:34")
    assert at_line < count_matches("block.forward") < count_matches("train.py")
    assert count_matches("train.py:3") == 0
    assert count_matches("dataloader.py") == 0
