"""Ten million events."""

import json
import os
import subprocess
import time

import duckdb
import pytest
from made_up import long_run
from trace_processor import query

EVENTS = 10_050_000


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return long_run(tmp_path_factory.mktemp("long") / "long.cuprof", 5000)


def run(command, stdout):
    """Its messages. It has to get by with 256 MiB."""
    limited = ["prlimit", f"--data={256 << 20}", *command]
    return subprocess.run(
        limited, stdout=stdout, stderr=subprocess.PIPE, text=True, check=True
    ).stderr


@pytest.mark.parametrize("format", ["perfetto", "chrome", "csv", "html"])
def test_it_streams_and_warns_of_the_viewers_limit(cuprof, recording, format):
    command = cuprof.command("export", recording, "--format", format, "-o", "-")
    with open(os.devnull, "w") as nowhere:
        messages = run(command, nowhere)
    assert "warning: with over" in messages
    assert "--from, --to or --range" in messages


def test_kineto_streams(cuprof, recording):
    command = cuprof.command("export", recording, "--format", "kineto", "-o", "-")
    counter = subprocess.Popen(
        ["grep", "-c", '"cat":"kernel"'], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    run(command, counter.stdin)
    assert int(counter.communicate()[0]) == 5_000_000


def test_a_trace_larger_than_the_memory_is_imported(cuprof, recording):
    trace, out = cuprof.folder / "trace.json", cuprof.folder / "report.json"
    flags = ["--format", "kineto", "--to", "7.5s", "-o", trace]
    run(cuprof.command("export", recording, *flags), None)
    assert trace.stat().st_size > 256 << 20
    with open(out, "w") as file:
        run(cuprof.command("report", "--json", trace), file)
    trace.unlink()
    assert json.loads(out.read_text())["gpus"][0]["kernels"] == 1_500_000


def test_parquet_has_them_all(cuprof, recording):
    out = cuprof.folder / "long.parquet"
    messages = run(cuprof.command("export", recording, "-o", out), None)
    assert f"wrote {EVENTS} events" in messages
    assert "warning" not in messages
    found = duckdb.sql(f"""
        select count(*), count(*) filter (ranges = ['step']), max(start_ns + duration_ns)
        from '{out}'""")
    assert found.fetchall() == [(EVENTS, 5_000_000, 25 * 10**9)]


def test_a_window_of_it_opens_in_perfetto(cuprof, recording):
    trace = cuprof.export("perfetto", recording, "--from", "20s", "--to", "20.05s")
    kernels = "select count(*), min(ts) from slice where category = 'kernel'"
    assert query(trace, kernels) == [[(10_000, 20_000_003_500)]]


@pytest.mark.parametrize("format", ["csv", "kineto"])
def test_an_export_that_is_stopped_leaves_nothing(cuprof, recording, format):
    out = cuprof.folder / "out"
    export = subprocess.Popen(
        cuprof.command("export", recording, "--format", format, "-o", out)
    )
    while export.poll() is None and not any(
        it.is_file() and it.stat().st_size for it in cuprof.folder.rglob("*")
    ):
        time.sleep(0.05)
    export.terminate()
    assert (export.wait(), list(cuprof.folder.iterdir())) == (-15, [])
