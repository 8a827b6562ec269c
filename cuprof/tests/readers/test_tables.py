"""CSV and Parquet, by DuckDB and a spreadsheet."""

import re
import subprocess
import xml.etree.ElementTree as xml
from pathlib import Path

import duckdb
import expected
import pytest
from made_up import HOSTILE_NAMES, Story, hostile
from pytest import approx

BOOK = Path(__file__).parents[3] / "book/src"
both_formats = pytest.mark.parametrize("format", ["csv", "parquet"])


def table(path):
    """A function from SQL about `events` to rows."""
    database = duckdb.connect()
    source = f"'{path}'"
    if path.suffix == ".csv":
        source = f"read_csv({source}, sample_size = -1, types = {{value: double}})"
    database.sql(f"create table events as from {source}")
    return lambda statement: database.sql(statement).fetchall()


@both_formats
def test_counts_and_times_are_the_reports(cuprof, format, part):
    report, ask = cuprof.report(*part), table(cuprof.export(format, *part))
    totals = ask("""
        select kind, name, count(*), coalesce(sum(duration_ns) filter (kind != 'range'), 0)
        from events where kind in ('kernel', 'copy', 'memset', 'call', 'range') group by all""")
    assert sorted(totals) == expected.totals(report)

    launches = ask("""
        select distinct name, [grid_x, grid_y, grid_z], [block_x, block_y, block_z], registers,
        shared_bytes, occupancy_percent from events where kind = 'kernel'""")
    assert not [launch for launch in launches if None in launch]
    assert all(it in launches for it in expected.longest_launches(report))

    names = "ranges::json::text[]" if format == "csv" else "ranges"
    in_ranges = ask(f"""
        select outside, count(*) filter (kind = 'kernel'), sum(duration_ns)
        from (select *, unnest(list_distinct({names})) as outside from events)
        where kind != 'measurement' group by all""")
    ranges = [(it["name"], it["kernels"], it["gpu_ns"]) for it in report["ranges"]]
    assert sorted(in_ranges) == sorted(it for it in ranges if it[2])

    moved = ask("select sum(bytes) from events where kind in ('copy', 'memset')")
    assert (moved[0][0] or 0) == sum(it["bytes"] for it in report["copies"])
    samples = ask("""
        select name, count(value), avg(value), max(value) from events where kind = 'sample'
        group by all order by name""")
    assert samples == [
        (it["name"], it["count"], approx(it["mean"]), it["peak"])
        for it in sorted(report["samples"], key=lambda it: it["name"])
    ]


@both_formats
def test_a_measured_launch_has_a_row_for_each_metric(cuprof, format):
    found = table(cuprof.export(format, "measured.cuprof"))("""
        select symbol, grid_x, name, count(*), avg(value) from events where kind = 'measurement'
        group by all order by all""")
    wanted = [
        (it["symbol"], it["grid"][0], metric["name"], it["measured"], metric["mean"])
        for it in cuprof.report("measured.cuprof")["measurements"]
        for metric in it["metrics"]
    ]
    assert wanted
    assert found == [(*it[:-1], approx(it[-1])) for it in sorted(wanted)]


@both_formats
def test_a_row_has_true_times_or_none(cuprof, format):
    story = Story(started=10**18).range("outer", 0, 99).range("inner, op_id = 5", 1, 98)
    story.launch(10, 20, thread=0xF000_0001).kernel("first", 1000, 3000)
    story.kernel("second", 2000, 4000).kernel("unfinished", 5000, None)
    rows = table(cuprof.export(format, story.save(cuprof.folder / "made.cuprof")))("""
        select name, start_ns, duration_ns, start_unix_ns, thread, inner_range from events
        where kind = 'kernel'""")
    assert rows == [
        ("first", 1000, 2000, 10**18 + 1000, 0xF000_0001, "inner"),
        ("second", 2000, 2000, 10**18 + 2000, 0xF000_0001, "inner"),
        ("unfinished", None, None, None, 0xF000_0001, "inner"),
    ]


def test_parquet_has_names_as_they_were(cuprof):
    ask = table(cuprof.export("parquet", hostile(cuprof.folder / "made.cuprof")))
    rows = ask("select name, symbol, ranges from events where kind = 'kernel'")
    assert rows == [(name, name, [name]) for name in HOSTILE_NAMES]


def test_csv_has_no_control_character(cuprof):
    path = cuprof.export("csv", hostile(cuprof.folder / "made.cuprof"))
    lines = path.read_text().split("\n")[:-1]
    assert all(line.isprintable() for line in lines)
    assert len(lines) == 1 + 4 * len(HOSTILE_NAMES)
    names = table(path)("select name from events where kind = 'kernel'")
    assert [name for (name,) in names] == [
        *HOSTILE_NAMES[:2],
        r"bell\u{7}, line\nand \u{1b}[2J\u{9b}\u{202e}",
        "a\\u{3b}=1+1\\u{3b}b \ufffd",
        *[f"'{name}" for name in HOSTILE_NAMES[4:]],
    ]


@pytest.mark.parametrize("separator", ",;")
def test_a_spreadsheet_runs_no_name(cuprof, separator):
    path = cuprof.export("csv", hostile(cuprof.folder / "made.cuprof"))
    # This one shows that the spreadsheet does run formulas.
    path.write_text(path.read_text() + '"=40+2"\n')
    profile = f"-env:UserInstallation=file://{cuprof.folder}/profile"
    convert = ["soffice", profile, "--headless", "--convert-to", "fods", path]
    convert.append(f"--infilter=CSV:{ord(separator)},34,76")
    subprocess.run(convert, cwd=cuprof.folder, check=True)

    sheet = xml.parse(path.with_suffix(".fods"))
    formula = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}formula"
    formulas = [it.get(formula) for it in sheet.iterfind(f".//*[@{formula}]")]
    assert formulas == ["of:=40+2"]
    assert "'=1+1" in "".join(sheet.getroot().itertext())


def test_the_book_names_every_column(cuprof):
    page = (BOOK / "cuprof-export.md").read_text()
    columns = table(cuprof.export("parquet", "tour.cuprof"))("describe events")
    assert [name for name, *_ in columns if f"`{name}`" not in page] == []


def test_the_books_query_of_operators_gives_what_it_shows(cuprof, monkeypatch):
    cuprof.export("parquet", "operators.cuprof").rename(
        cuprof.folder / "operators.parquet"
    )
    monkeypatch.chdir(cuprof.folder)
    result = duckdb.sql((BOOK / "queries/operators.sql").read_text())
    shown = (BOOK / "output/duckdb/operators.txt").read_text()
    assert re.search(r"\d", shown)
    assert str(result).strip() == shown.strip()
