"""The book's query over ranks, as its own scripts have DuckDB and Spark run it."""

import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import Cuprof
from made_up import Story

BOOK = Path(__file__).parents[3] / "book/src"
RANKS = 1000
PHASES = ["backward", "forward"]
LOCAL_SPARK = [
    "--master local[2]",
    "--conf spark.driver.host=127.0.0.1",
    "--conf spark.driver.bindAddress=127.0.0.1",
    "--conf spark.ui.enabled=false",
    "pyspark-shell",
]
both_engines = pytest.mark.parametrize("engine", ["duckdb", "spark"])


@pytest.fixture(scope="module")
def working_folder(tmp_path_factory):
    """Spark stays in the folder where it started, so all scripts run in this one."""
    folder = tmp_path_factory.mktemp("recipe")
    shutil.copy(BOOK / "queries/ranks.sql", folder)
    return folder


@pytest.fixture
def run_recipe(working_folder, monkeypatch):
    """A function that runs an engine's script on Parquet files, and returns its result."""
    monkeypatch.chdir(working_folder)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", " ".join(LOCAL_SPARK))

    def run(engine, folder):
        Path("ranks").unlink(missing_ok=True)
        Path("ranks").symlink_to(folder)
        return runpy.run_path(BOOK / f"queries/ranks_{engine}.py")["result"]

    return run


def kernel_times_us(rank, phase):
    """No two ranks or phases have the same times, and the median is not the mean."""
    base = 100 * (rank + 1) + (RANKS * 100 if phase == "backward" else 0)
    return [base, 2 * base, 6 * base]


def story_of(rank):
    """One step, and a kernel and a phase outside it that the query has to leave out."""
    story = Story(host=f"node{rank // 8}")
    story.identity.update(rank=rank, world_size=RANKS)
    story.range("forward", 0, 900).launch(10, 20).kernel("warm_up", 100, 800)
    story.range("step", 1000, 10**10)
    time = 2000
    for phase in PHASES:
        times = [1000 * microseconds for microseconds in kernel_times_us(rank, phase)]
        story.range(phase, time, time + sum(times) + 900)
        for duration in times:
            story.launch(time + 10, time + 20)
            story.kernel("work", time + 100, time + 100 + duration)
            time += duration + 100
        time += 1000
    return story


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A folder with a Parquet file for each rank."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "ranks").mkdir()

    def export(rank):
        recording = story_of(rank).save(folder / f"{rank}.cuprof")
        out = folder / f"ranks/{rank}.parquet"
        command = Cuprof(folder).command("export", recording, "-o", out)
        subprocess.run(command, check=True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(export, range(RANKS)))
    return folder / "ranks"


@both_engines
def test_the_query_reads_a_thousand_ranks(cluster, run_recipe, engine):
    result = run_recipe(engine, cluster)
    rows = result.fetchall() if engine == "duckdb" else result.collect()
    assert [tuple(row) for row in rows] == [
        (rank, phase, 3, sum(times) / 1000, times[1])
        for phase in PHASES
        for rank in range(RANKS)
        for times in [kernel_times_us(rank, phase)]
    ]


@both_engines
def test_the_query_gives_what_the_book_shows(cuprof, run_recipe, engine):
    ranks = cuprof.folder / "ranks"
    ranks.mkdir()
    cuprof.export("parquet", "ranks.cuprof").rename(ranks / "node0.parquet")
    result = run_recipe(engine, ranks)
    shown = (BOOK / "output/duckdb/ranks.txt").read_text()
    if engine == "duckdb":
        assert str(result).strip() == shown.strip()
    else:
        # DuckDB's table has four lines above its rows, and one below.
        lines = shown.strip().splitlines()[4:-1]
        rows = [[str(cell) for cell in row] for row in result.collect()]
        assert rows == [line.replace("│", " ").split() for line in lines]
