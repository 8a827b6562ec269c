"""Usage: import_peer.py CUPROF FOLDER [REPEATS...]

Has cuprof and HolisticTraceAnalysis each read a folder of torch.profiler's traces, and prints their
times and peak memory. With REPEATS, each trace is first made that many times as long.
"""

import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RUNS = 3
PEER = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
analysis.get_temporal_breakdown(visualize=False)
analysis.get_comm_comp_overlap(visualize=False)
"""


def moved(event: dict[str, Any], microseconds: int, ids: int) -> dict[str, Any]:
    """Returns a copy of the event that is later, and has other ids."""
    arguments = dict(event.get("args", {}))
    for key in {"correlation", "External id"} & arguments.keys():
        arguments[key] += ids
    return event | {"ts": event["ts"] + microseconds, "args": arguments}


def lengthen(source: Path, target: Path, repeats: int) -> int:
    """Writes the trace with its events repeated, and returns the size of that JSON."""
    trace = json.loads(gzip.decompress(source.read_bytes()))
    events = trace.pop("traceEvents")
    spans = [event for event in events if event["ph"] == "X"]
    seconds = max(span["ts"] + span["dur"] for span in spans) // 1e6
    seconds -= min(span["ts"] for span in spans) // 1e6 - 1
    with gzip.open(target, "wt", compresslevel=1) as file:
        size = file.write(json.dumps(trace)[:-1] + ', "traceEvents": [')
        for repeat in range(repeats):
            later = int(repeat * seconds * 1e6)
            copies = [moved(event, later, repeat * 1_000_000) for event in events]
            size += file.write(",\n" * (repeat > 0) + json.dumps(copies)[1:-1])
        return size + file.write("]}")


def measure(command: list[str]) -> tuple[float, float]:
    """Returns the median of the command's seconds, and its largest process's peak in MiB."""
    seconds, peaks = [], []
    for _ in range(RUNS):
        start = time.perf_counter()
        timed = ["time", "--format=%M", *command]
        output = subprocess.run(timed, capture_output=True, check=True)
        seconds.append(time.perf_counter() - start)
        peaks.append(int(output.stderr.split()[-1]) / 1024)
    return statistics.median(seconds), max(peaks)


def main(cuprof: str, source: str, *lengths: str) -> None:
    for repeats in map(int, lengths or ["1"]):
        with tempfile.TemporaryDirectory() as folder:
            traces = Path(source).glob("*.json.gz")
            size = sum(
                lengthen(trace, Path(folder, trace.name), repeats) for trace in traces
            )
            ours = measure([cuprof, "report", folder])
            theirs = measure([sys.executable, "-c", PEER, folder])
        row = [f"{seconds:.2f} s | {peak:.0f} MiB" for seconds, peak in (ours, theirs)]
        print(f"| {repeats} | {size / 1e6:.1f} MB | {row[0]} | {row[1]} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
