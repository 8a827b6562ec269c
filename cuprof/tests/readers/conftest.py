"""Exports, as read by tools that others wrote. `make test-exports` runs these."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from browsers import BROWSERS, Page, launch

SAMPLES = Path(__file__).parents[2] / "samples"
STARVED = "classifier/0-start.cuprof"
PARTS = [
    "train.cuprof",
    "train.cuprof --range step",
    "train.cuprof --range backward --from 12.6s --to 12.7s",
    "ranks.cuprof tour.cuprof graph.cuprof killed.cuprof",
    "measured.cuprof",
    "sampled.cuprof",
    "sampled.cuprof --range product",
]


class Cuprof:
    """It runs among the samples."""

    def __init__(self, folder):
        self.folder = folder

    def command(self, *arguments):
        return [os.environ["CUPROF"], *arguments]

    def report(self, *arguments):
        command = self.command("report", "--json", *arguments)
        return json.loads(subprocess.check_output(command, cwd=SAMPLES))

    def export(self, format, *arguments):
        out = self.folder / f"out.{format}"
        command = self.command("export", "--format", format, "-f", "-o", out)
        subprocess.run([*command, *arguments], cwd=SAMPLES, check=True)
        return out


@pytest.fixture
def cuprof(tmp_path):
    return Cuprof(tmp_path)


@pytest.fixture(params=PARTS)
def part(request):
    """Real recordings, and a filter."""
    return request.param.split()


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
