"""Runs a PyTorch workload in turns, as `overhead` asks. `src/worker.rs` describes the protocol."""

import argparse
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import generation
import torch
import training

WORKLOADS: dict[str, Callable[..., Callable[[], object]]] = {
    "training": training.prepare,
    "generation": generation.prepare,
}


@contextmanager
def profiled(profiler: str | None, folder: Path) -> Iterator[None]:
    """Profiles the whole program, since that is what cuprof and nsys record."""
    if profiler == "torch":
        cuda_only = [torch.profiler.ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=cuda_only) as profile:
            yield
        profile.export_chrome_trace(str(folder / "trace.json"))
    elif profiler == "proton":
        import triton.profiler as proton

        proton.start(str(folder / "profile"))
        yield
        proton.finalize()
    else:
        yield


def pin_launching_threads(core: int) -> None:
    """Moves the main thread and autograd's to the core. The other threads stay where they are.

    The two never run at once, and moving between cores is most of a step's noise.
    """
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError, FileNotFoundError):
            is_autograd = (thread / "comm").read_text().startswith("pt_autograd")
            if is_autograd or int(thread.name) == os.getpid():
                os.sched_setaffinity(int(thread.name), [core])


def take_turns(iterate: Callable[[], object]) -> None:
    for _ in range(int(os.environ["WARM_UP_ITERATIONS"])):
        iterate()
    background_cores = os.sched_getaffinity(0)
    pin_launching_threads(int(os.environ["LAUNCHING_CORES"]))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("turns")
        for request in connection.makefile():
            start = time.perf_counter()
            for _ in range(int(request)):
                iterate()
            connection.sendall(f"{time.perf_counter() - start}\n".encode())
    # A batch's processes end together, and would otherwise take turns on one core.
    os.sched_setaffinity(0, background_cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--profiler", choices=["torch", "proton"])
    parser.add_argument("--folder", type=Path, default=Path())
    args = parser.parse_args()

    # CUDA has to start before any profiler of Python's does.
    torch.cuda.synchronize()
    with profiled(args.profiler, args.folder):
        take_turns(WORKLOADS[args.workload](*args.sizes))


if __name__ == "__main__":
    main()
