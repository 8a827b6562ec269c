"""Kineto's JSON, by Holistic Trace Analysis (HTA)."""

import json
from collections import Counter

import duckdb
import pytest
from hta.trace_analysis import TraceAnalysis
from made_up import HOSTILE_NAMES, Story, hostile
from pytest import approx

pytestmark = pytest.mark.filterwarnings("ignore:::hta")

# In `tour.cuprof` the host is many steps ahead, so the calls of its steps are outside them.
PARTS = [
    "train.cuprof",
    "ranks.cuprof --steps steady",
    "tour.cuprof --steps 10..20",
    "graph.cuprof",
    "compiled.cuprof",
]
COPY_NAMES = {
    ("host_to_device", True): "Memcpy HtoD (Pageable -> Device)",
    ("host_to_device", False): "Memcpy HtoD (Pinned -> Device)",
    ("device_to_host", True): "Memcpy DtoH (Device -> Pageable)",
    ("device_to_host", False): "Memcpy DtoH (Device -> Pinned)",
    ("device_to_device", False): "Memcpy DtoD (Device -> Device)",
    ("memset", False): "Memset (Device)",
}
# HTA's statistics of launches know only these calls.
KERNEL_LAUNCHES = ["cudaLaunchKernel", "cudaLaunchKernelExC"]
COPY_LAUNCHES = ["cudaMemcpyAsync", "cudaMemsetAsync"]


@pytest.fixture(autouse=True)
def exact_times(monkeypatch):
    monkeypatch.setenv("HTA_DISABLE_NS_ROUNDING", "1")


def analyse(cuprof, *arguments, last_step=True):
    folder = cuprof.export("kineto", *arguments)
    return TraceAnalysis(trace_dir=str(folder), include_last_profiler_step=last_step)


def microseconds(nanoseconds):
    """HTA holds times as floats, which so long after their base are off by up to a nanosecond."""
    return approx(nanoseconds / 1000, rel=1e-4, abs=0.01)


def gpus_by_rank(report):
    assert report["gpus"]
    processes = report["processes"]
    return {processes[gpu["process"]]["rank"] or 0: gpu for gpu in report["gpus"]}


def gpu_events(analysis, rank):
    trace = analysis.t.get_trace(rank)
    return trace[trace.stream > 0]


def leave_out_first_gaps(report, table):
    """A step starts with the gap before its first work, and HTA's idle time starts after that gap."""
    for gpu, steps in zip(report["gpus"], report["steps"], strict=True):
        pid = report["processes"][gpu["process"]]["pid"]
        work = duckdb.sql(f"from '{table}' where pid = {pid} and stream is not null")
        [(first_start,)] = work.aggregate("min(start_ns)").fetchall()
        gpu["idle_ns"] -= first_start - steps["start_ns"]


def check_temporal_breakdown(analysis, report):
    rows = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    gpus = gpus_by_rank(report)
    assert sorted(rows.index) == sorted(gpus)
    for rank, gpu in gpus.items():
        row = rows.loc[rank]
        assert row["compute_time(us)"] == microseconds(gpu["compute_ns"])
        assert row["idle_time(us)"] == microseconds(gpu["idle_ns"])
        busy = row["compute_time(us)"] + row["non_compute_time(us)"]
        assert busy == microseconds(gpu["busy_ns"])


def check_kernel_breakdown(analysis, report):
    _, rows = analysis.get_gpu_kernel_breakdown(visualize=False, num_kernels=10_000)
    wanted = Counter()
    for kernel in report["kernels"]:
        wanted["COMPUTATION", kernel["declaration"]] += kernel["total_ns"]
    for copy in report["copies"]:
        wanted["MEMORY", COPY_NAMES[copy["kind"], copy["pageable"]]] += copy["total_ns"]
    found = rows.groupby(["kernel_type", "name"])["sum (us)"].sum().to_dict()
    assert found == {key: microseconds(time) for key, time in wanted.items()}


def check_idle_breakdown(analysis, report):
    """HTA's idle time is that of each stream, and these samples use one stream at a time."""
    for rank, gpu in gpus_by_rank(report).items():
        rows, _ = analysis.get_idle_time_breakdown([rank], visualize=False)
        assert rows.idle_time.sum() == microseconds(gpu["idle_ns"])


@pytest.mark.parametrize("part", PARTS)
def test_the_breakdowns_are_the_reports(cuprof, part):
    part = part.split()
    report, analysis = cuprof.report(*part), analyse(cuprof, *part)
    if "--steps" in part:
        leave_out_first_gaps(report, cuprof.export("parquet", *part))
    check_temporal_breakdown(analysis, report)
    check_kernel_breakdown(analysis, report)
    check_idle_breakdown(analysis, report)


@pytest.mark.parametrize("sample", ["train.cuprof", "ranks.cuprof"])
def test_the_launches_are_the_reports_calls(cuprof, sample):
    report, analysis = cuprof.report(sample), analyse(cuprof, sample)
    for names in [KERNEL_LAUNCHES, KERNEL_LAUNCHES + COPY_LAUNCHES]:
        ranks = analysis.get_cuda_kernel_launch_stats(
            list(gpus_by_rank(report)),
            include_memory_events=names != KERNEL_LAUNCHES,
            visualize=False,
        ).values()
        calls = [call for call in report["calls"] if call["name"] in names]
        assert sum(map(len, ranks)) == sum(call["count"] for call in calls) > 0
        time = sum(launches.cpu_duration.sum() for launches in ranks)
        assert time == microseconds(sum(call["total_ns"] for call in calls))


def test_a_gap_is_the_hosts_only_if_the_launch_came_late(cuprof):
    story = Story(launch="cudaLaunchKernel")
    story.launch(0, 5000).kernel("first", 10_000, 20_000)
    story.launch(6000, 9000).kernel("queued", 22_000, 30_000)
    story.launch(90_000, 94_000).kernel("late", 100_000, 110_000)
    analysis = analyse(cuprof, story.save(cuprof.folder / "made.cuprof"))
    rows, _ = analysis.get_idle_time_breakdown(visualize=False)
    idle = dict(zip(rows.idle_category, rows.idle_time))
    assert idle == {"host_wait": 70, "kernel_wait": 2, "other": 0}
    launches = analysis.get_cuda_kernel_launch_stats(visualize=False)[0]
    assert list(launches.launch_delay) == [5, 13, 6]


def test_nccls_kernels_are_communication(cuprof):
    symbol = "_Z40ncclDevKernel_AllReduce_Sum_bf16_RING_LLP11ncclDevCommmP8ncclWork"
    story = Story().launch(0, 1000).kernel("product", 10_000, 20_000)
    story.launch(2000, 3000).kernel(symbol, 15_000, 35_000, stream=20)
    recording = story.save(cuprof.folder / "made.cuprof")
    analysis = analyse(cuprof, recording)
    check_temporal_breakdown(analysis, cuprof.report(recording))
    overlap = analysis.get_comm_comp_overlap(visualize=False)
    assert list(overlap.comp_comm_overlap_pctg) == [25]


def test_a_whole_graph_is_computation(cuprof):
    analysis = analyse(cuprof, "whole.cuprof")
    check_temporal_breakdown(analysis, cuprof.report("whole.cuprof"))


@pytest.mark.parametrize("sample", ["train.cuprof", "tour.cuprof"])
def test_each_step_has_its_own_work(cuprof, sample):
    events = gpu_events(analyse(cuprof, sample), 0)
    (steps,) = cuprof.report(sample)["steps"]
    for number in [steps["first"], 17, steps["last"]]:
        report = cuprof.report(sample, "--steps", str(number))
        rows = report["kernels"] + report["copies"]
        step = events[events.iteration == number]
        assert len(step) == sum(row["count"] for row in rows) > 0
        assert step.dur.sum() == microseconds(sum(row["total_ns"] for row in rows))


def test_by_default_hta_drops_the_last_step_and_rounds_each_time(cuprof, monkeypatch):
    monkeypatch.delenv("HTA_DISABLE_NS_ROUNDING")
    analysis = analyse(cuprof, "ranks.cuprof", "--steps", "5..15", last_step=False)
    report = cuprof.report("ranks.cuprof", "--steps", "5..14")
    assert analysis.get_profiler_steps() == list(range(5, 14))
    counts = {rank: len(gpu_events(analysis, rank)) for rank in [0, 1]}
    rows = report["kernels"] + report["copies"]
    assert sum(counts.values()) == sum(row["count"] for row in rows)

    rows = analysis.get_temporal_breakdown(visualize=False).set_index("rank")
    for rank, gpu in gpus_by_rank(report).items():
        lost = gpu["compute_ns"] / 1000 - rows.loc[rank, "compute_time(us)"]
        assert lost / gpu["kernels"] == approx(1, abs=0.1)


def test_a_rank_with_no_loop_is_not_dropped(cuprof):
    analysis = analyse(cuprof, "tour.cuprof", "graph.cuprof", last_step=False)
    gpus = cuprof.report("tour.cuprof", "graph.cuprof")["gpus"]
    rows = analysis.get_temporal_breakdown(visualize=False)
    assert list(rows["compute_time(us)"]) == [
        microseconds(gpu["compute_ns"]) for gpu in gpus
    ]


def test_a_programs_own_steps_get_no_others_beside_them(cuprof):
    story = Story()
    for index in range(40):
        time = 100_000 * index
        story.range(f"ProfilerStep#{500 + index}", time, time + 90_000)
        for start, name in [(time + 1000, "forward"), (time + 40_000, "backward")]:
            story.launch(start, start + 4000).kernel(name, start + 5000, start + 30_000)
    recording = story.save(cuprof.folder / "made.cuprof")
    assert cuprof.report(recording)["steps"]
    assert analyse(cuprof, recording).get_profiler_steps() == list(range(500, 540))


def test_ranks_that_are_exported_one_by_one_share_a_clock(cuprof):
    for rank in [3, 4]:
        story = Story(started=1_700_000_000 * 10**9 + rank * 10**6)
        story.identity["rank"] = rank
        story.launch(0, 5000).kernel("work", 10_000, 20_000)
        analysis = analyse(cuprof, story.save(cuprof.folder / "made.cuprof"))
    assert [gpu_events(analysis, rank).ts.item() for rank in [3, 4]] == [10, 1010]
    start = analysis.t.get_trace_start_unixtime_ns(3)
    assert start == 1_700_000_000 * 10**9 + 3 * 10**6


def test_names_are_as_they_were(cuprof):
    folder = cuprof.export("kineto", hostile(cuprof.folder / "made.cuprof"))
    text = (folder / "rank-0.json").read_text()
    assert all(line.isprintable() for line in text.split("\n"))
    spans = [event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]
    for category in ["kernel", "user_annotation"]:
        names = [event["name"] for event in spans if event["cat"] == category]
        assert names == HOSTILE_NAMES
