"""Perfetto's format and Chrome's, by Perfetto's trace processor and a strict JSON parser."""

import json
import random
from collections import Counter

import expected
import pytest
from made_up import HOSTILE_NAMES, Story, hostile
from pytest import approx
from trace_processor import query

both_formats = pytest.mark.parametrize("format", ["perfetto", "chrome"])

# In Chrome's format, every track is a thread.
SPANS = """(
    select slice.*, coalesce(thread.name, track.name) as lane
    from slice join track on track.id = track_id
    left join thread_track on thread_track.id = track_id left join thread using (utid)
)"""


def argument(name):
    return f"""coalesce(extract_arg(arg_set_id, 'debug.{name}'),
                        extract_arg(arg_set_id, 'args.{name}'))"""


def size(name):
    parts = " || 'x' || ".join(argument(f"{name}[{at}]") for at in range(3))
    return f"coalesce({argument(name)}, {parts})"


def strictly(path):
    def refuse(word):
        raise ValueError(word)

    def without_repeats(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    text = path.read_bytes().decode("utf-8", "strict")
    return json.loads(text, parse_constant=refuse, object_pairs_hook=without_repeats)


@both_formats
def test_counts_and_times_are_the_reports(cuprof, format, part):
    report = cuprof.report(*part)
    properties = map(argument, ["registers", "shared_bytes", "occupancy_percent"])
    totals, launches, samples = query(
        cuprof.export(format, *part),
        """select category, name, count(*), sum(dur) * (category != 'range') from slice
           where category in ('kernel', 'copy', 'memset', 'call', 'range') group by 1, 2""",
        f"""select distinct name, {size("grid")}, {size("block")}, {", ".join(properties)}
            from slice where category = 'kernel'""",
        """select name, count(*), max(value) from counter
           join counter_track on counter_track.id = track_id group by 1""",
    )
    assert sorted(totals) == expected.totals(report)
    assert not [launch for launch in launches if None in launch]
    for name, *sizes, registers, shared, percent in expected.longest_launches(report):
        sizes = ["x".join(map(str, it)) for it in sizes]
        assert (name, *sizes, registers, shared, percent) in launches
    for row in report["samples"]:
        (track,) = [it for it in samples if f"GPU 0 {row['name']} (" in it[0]]
        assert track[1:] == (row["count"], approx(row["peak"]))


def test_chromes_is_strict_json(cuprof, part):
    counts, times = Counter(), Counter()
    for it in strictly(cuprof.export("chrome", *part))["traceEvents"]:
        if it["ph"] in "Xi" and it["cat"] not in ["gpu_range", "mark", "gap"]:
            counts[it["cat"], it["name"]] += 1
            if it["cat"] != "range":
                times[it["cat"], it["name"]] += round(1000 * it.get("dur", 0))
    found = sorted((*key, count, times[key]) for key, count in counts.items())
    assert found == expected.totals(cuprof.report(*part))


@both_formats
def test_pytorchs_steps_have_their_tracks_ranges_and_arrows(cuprof, format):
    report = cuprof.report("train.cuprof")
    lanes, arrows, on_gpu, memory = query(
        cuprof.export(format, "train.cuprof"),
        f"select distinct lane from {SPANS} order by 1",
        f"""with it as (select *, {argument("id")} as launch from slice)
            select tail.category, head.category, tail.launch = head.launch, count(*) from flow
            join it as tail on tail.id = slice_out join it as head on head.id = slice_in
            where head.category = 'kernel' group by 1, 2, 3""",
        """select outside.name, count(*) from slice as outside join slice as kernel
           on kernel.ts >= outside.ts and kernel.ts + kernel.dur <= outside.ts + outside.dur
           where outside.category = 'gpu_range' and kernel.category = 'kernel' group by 1""",
        """select max(value) from counter join counter_track on counter_track.id = track_id
           where name glob 'GPU 0 memory*'""",
    )
    lanes = [lane for (lane,) in lanes]
    assert lanes[:2] == ["GPU 0 stream 7", "GPU 0 stream 7 NVTX"]
    # The second thread runs the backward pass.
    assert [lane.split()[0] for lane in lanes[2:]] == ["thread", "thread"]
    assert arrows == [("call", "kernel", 1, 4767)]
    assert dict(on_gpu) == {it["name"]: it["kernels"] for it in report["ranges"]}
    assert memory == [(report["memory"][0]["peak_bytes"],)]


@both_formats
def test_a_part_has_its_memory_and_marks_the_samples_left_out(cuprof, format):
    part = ["sampled.cuprof", "--range", "large addition"]
    memory, gaps = query(
        cuprof.export(format, *part),
        """select max(value) from counter join counter_track on counter_track.id = track_id
           where name glob 'GPU 0 memory*'""",
        "select count(*) from slice where category = 'gap'",
    )
    assert memory == [(cuprof.report(*part)["memory"][0]["peak_bytes"],)]
    assert gaps == [(9,)]


@both_formats
def test_memory_is_known_from_the_start_of_a_part_in_which_the_host_waits(
    cuprof, format
):
    part = ["sampled.cuprof", "--from", "4760ms", "--to", "4769ms"]
    [memory] = query(
        cuprof.export(format, *part),
        """select ts, value from counter join counter_track on counter_track.id = track_id
           where name glob 'GPU 0 memory*'""",
    )
    assert memory == [(4_760_000_000, cuprof.report(*part)["memory"][0]["peak_bytes"])]


@both_formats
def test_a_range_on_the_gpu_ends_with_its_own_work(cuprof, format):
    story = Story()
    for at, (name, *times) in enumerate([("a", 1000, 3000), ("b", 2000, 2500)]):
        story.range(name, 100 * at, 100 * at + 50)
        story.launch(100 * at + 10, 100 * at + 20).kernel(name, *times)
    trace = cuprof.export(format, story.save(cuprof.folder / "made.cuprof"))
    ranges = "select name, ts, ts + dur from slice where category = 'gpu_range'"
    assert query(trace, ranges) == [[("a", 1000, 2000), ("b", 2000, 2500)]]


@both_formats
def test_a_graphs_launch_has_one_arrow(cuprof, format):
    trace = cuprof.export(format, "graph.cuprof")
    assert query(trace, "select count(*) from flow") == [[(100,)]]


@both_formats
def test_a_measured_kernel_has_its_counters(cuprof, format):
    top = cuprof.report("measured.cuprof")["measurements"][0]
    reading = argument("dram_read_bytes")
    (found,) = query(
        cuprof.export(format, "measured.cuprof"),
        f"select count({reading}), avg({reading}) from slice where name = '{top['name']}'",
    )
    (mean,) = [it["mean"] for it in top["metrics"] if it["name"] == "dram_read_bytes"]
    assert found == [(top["measured"], approx(mean))]


@both_formats
def test_overlapping_kernels_keep_their_times_and_a_thread_its_track(cuprof, format):
    thread = 0xF000_0001
    story = Story().range("range", 0, 9000, thread)
    story.launch(10, 20, thread).kernel("first", 1000, 3000)
    story.launch(30, 40, thread).kernel("second", 2000, 4001)
    story.launch(50, 60, thread).kernel("unfinished", 5000, None)
    story.name_thread("named late", 70, thread)
    trace = cuprof.export(format, story.save(cuprof.folder / "made.cuprof"))
    kernels, threads = query(
        trace,
        f"""select name, ts, dur, lane, {argument("time")} from {SPANS}
            where category = 'kernel' order by ts""",
        f"""select lane, count(*) from {SPANS} where category in ('call', 'range')
            group by track_id""",
    )
    assert kernels == [
        ("first", 1000, 2000, "GPU 0 stream 7", None),
        ("second", 2000, 2001, "GPU 0 stream 7, overlap 1", None),
        ("unfinished", 5000, 0, "GPU 0 stream 7", "unknown"),
    ]
    assert threads == [(f"thread {thread} named late", 4)]


@both_formats
def test_spans_that_cross_and_tie_all_keep_their_times(cuprof, format):
    choose, story, spans = random.Random(1).randrange, Story(), []
    for index in range(2000):
        time, name = 10 * index, str(index)
        spans.append((f"r{name}", time + 5 * choose(3), 5 * choose(8)))
        story.range(spans[-1][0], spans[-1][1], sum(spans[-1][1:]))
        spans.append(("launch", time, 5 * choose(1, 3)))
        story.launch(time, sum(spans[-1][1:]))
        spans.append((f"k{name}", time + 5 * choose(4), 5 * choose(6)))
        story.kernel(spans[-1][0], spans[-1][1], sum(spans[-1][1:]), stream=choose(2))
    trace = cuprof.export(format, story.save(cuprof.folder / "made.cuprof"))
    (found,) = query(
        trace, "select name, ts, dur from slice where category != 'gpu_range'"
    )
    assert sorted(found) == sorted(spans)


@both_formats
def test_hosts_are_kept_apart_and_lined_up_by_the_wall_clock(cuprof, format):
    files = []
    for host, started in [("late", 10**18 + 500), ("early", 10**18)]:
        story = Story(pid=1, host=host, started=started).kernel(host, 100, 200)
        files.append(story.save(cuprof.folder / host))
    kernels, processes = query(
        cuprof.export(format, *files),
        "select name, ts from slice order by ts",
        "select name from process where name is not null order by 1",
    )
    assert kernels == [("early", 100), ("late", 600)]
    assert processes == [("program (1 on early)",), ("program (1 on late)",)]


@both_formats
def test_names_stay_text(cuprof, format):
    trace = cuprof.export(format, hostile(cuprof.folder / "made.cuprof"))
    (names,) = query(trace, "select name from slice where category != 'call'")
    if format == "perfetto":
        assert sorted(name for (name,) in names) == sorted(4 * HOSTILE_NAMES)
    else:
        # This trace processor leaves JSON's escapes in a name.
        assert len(names) == 4 * len(HOSTILE_NAMES)
        assert {it["name"] for it in strictly(trace)["traceEvents"]} > {*HOSTILE_NAMES}
        assert all(line.isprintable() for line in trace.read_text().split("\n"))
