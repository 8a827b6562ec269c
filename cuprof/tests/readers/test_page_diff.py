"""`cuprof diff --html` writes the page of a comparison."""

import re
import subprocess

from conftest import SAMPLES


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
