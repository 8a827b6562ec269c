"""What do stacks cost? Times the launch-bound step under each tool, in processes that take turns.

A machine's speed drifts by more than stacks cost, so runs that follow each other cannot show that
cost. Here every process stays alive, and each runs a few steps in its turn. Several processes share
each tool, since one process can be a little faster than the next for the whole of its life.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path

TOOLS = ["untraced", "none", "python", "native", "torch.profiler"]
RATIOS = [
    ("none", "untraced"),
    ("python", "untraced"),
    ("torch.profiler", "untraced"),
    ("python", "none"),
    ("native", "none"),
    ("python", "torch.profiler"),
]
STEPS_IN_TURN = 3
CORES = sorted(os.sched_getaffinity(0))

Worker = subprocess.Popen[str]


def pin_threads() -> None:
    """Puts the two threads that launch on one core, and all other threads elsewhere.

    The two never run at once, and moving between cores is most of a step's noise.
    """
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError, FileNotFoundError):
            is_autograd = (thread / "comm").read_text().startswith("pt_autograd")
            launches = is_autograd or int(thread.name) == os.getpid()
            cores = CORES[-1:] if launches else CORES[:-1]
            os.sched_setaffinity(int(thread.name), cores)


def work(tool: str) -> None:
    """Runs a turn for each line of input, and prints the seconds of a step."""
    import torch
    from training import prepare

    run = prepare(256, 8, 64)
    cuda_only = [torch.profiler.ProfilerActivity.CUDA]
    profiler = torch.profiler.profile(activities=cuda_only)
    with profiler if tool == "torch.profiler" else nullcontext():
        run(10)
        pin_threads()
        for _ in sys.stdin:
            # The first step only brings the process back into the caches.
            run(1)
            print(run(STEPS_IN_TURN), flush=True)
        # torch.profiler would take long to process a trace that nobody reads.
        os._exit(0)


def start(tool: str, number: int, cuprof: Path, recording: Path) -> Worker:
    # Random addresses and hashes make one process a few percent faster than the next. So the
    # addresses are fixed, and each tool gets the same hash seeds.
    command = ["setarch", "-R", "env", f"PYTHONHASHSEED={number}"]
    command += [sys.executable, __file__, "--worker", tool]
    if tool in ("none", "python", "native"):
        command = [str(cuprof), "--stacks", tool, "-o", str(recording), "--", *command]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=quiet, text=True)


def take_turn(worker: Worker) -> float:
    assert worker.stdin and worker.stdout
    print(file=worker.stdin, flush=True)
    answer = worker.stdout.readline()
    if not answer:
        sys.exit(f"this worker has failed, so run it alone to see why: {worker.args!r}")
    return float(answer)


def measure(cuprof: Path, processes: int, rounds: int) -> dict[str, list[float]]:
    """For each tool, the median step of each of its processes."""
    with tempfile.TemporaryDirectory() as folder:
        workers = [
            (tool, start(tool, number, cuprof, Path(folder, f"{tool}-{number}")))
            for number in range(processes)
            for tool in TOOLS
        ]
        times: dict[Worker, list[float]] = {worker: [] for _, worker in workers}
        for _ in range(1 + rounds):
            for worker in random.sample(list(times), len(times)):
                times[worker].append(take_turn(worker))
        for worker in times:
            assert worker.stdin
            worker.stdin.close()
        for worker in times:
            worker.wait()
    medians: dict[str, list[float]] = {tool: [] for tool in TOOLS}
    for tool, worker in workers:
        # During the first round, other processes are still starting.
        medians[tool].append(statistics.median(times[worker][1:]))
    return medians


def ratio_with_interval(first: list[float], second: list[float]) -> str:
    """The ratio of the means, and its 95% interval from resampling the pairs of processes."""
    pairs = list(zip(first, second, strict=True))

    def ratio_of(pairs: list[tuple[float, float]]) -> float:
        return sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs)

    ratios = sorted(ratio_of(random.choices(pairs, k=len(pairs))) for _ in range(2000))
    ratio = ratio_of(pairs)
    return f"{ratio:.3f} ({ratios[50]:.3f} to {ratios[-51]:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuprof", type=Path, default=Path("cuprof"))
    parser.add_argument("--processes", type=int, default=6, help="for each tool")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return work(args.worker)

    medians = measure(args.cuprof, args.processes, args.rounds)
    step = statistics.mean(medians["untraced"])
    print(f"An untraced step takes {step * 1000:.1f} ms.\n")
    print(
        "| A step under | Against | Ratio, with its 95% interval |\n| --- | --- | --- |"
    )
    for first, second in RATIOS:
        names = [
            t if t in (TOOLS[0], TOOLS[-1]) else f"`--stacks {t}`"
            for t in (first, second)
        ]
        ratio = ratio_with_interval(medians[first], medians[second])
        print(f"| {names[0]} | {names[1]} | {ratio} |")


if __name__ == "__main__":
    main()
