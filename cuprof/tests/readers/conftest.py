"""Exports, as read by tools that others wrote. `make test-exports` runs these."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "samples"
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
