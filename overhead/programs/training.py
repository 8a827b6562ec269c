"""Trains a transformer, and writes how long a step took to result.json."""

import argparse
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch


@contextmanager
def profiled(profiler: str | None, folder: Path) -> Iterator[None]:
    """Around the whole program, since that is what cuprof and nsys record."""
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


def prepare(width: int, sequences: int, tokens: int) -> Callable[[int], float]:
    """A function that runs so many steps, and returns the mean seconds of one."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        width, nhead=width // 64, dim_feedforward=4 * width, batch_first=True
    )
    model = torch.nn.TransformerEncoder(layer, num_layers=6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(sequences, tokens, width).cuda()

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    return run


def train(width: int, sequences: int, tokens: int, steps: int) -> tuple[float, float]:
    """The mean seconds of a step, and the time at which the last one ended."""
    run = prepare(width, sequences, tokens)
    run(min(max(steps // 5, 1), 20))
    return run(steps), time.time()


def peak_kib() -> int:
    """getrusage would answer with the parent's peak, if that was higher."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak[1]) if peak else 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["width", "sequences", "tokens", "steps"]:
        parser.add_argument(name, type=int)
    parser.add_argument("--profiler", choices=["torch", "proton"])
    parser.add_argument("--folder", type=Path, default=Path())
    args = parser.parse_args()

    # So that CUDA has started before any profiler of Python's does.
    torch.cuda.synchronize()
    with profiled(args.profiler, args.folder):
        each, ended = train(args.width, args.sequences, args.tokens, args.steps)
        peak = peak_kib()
    result = {"seconds_each": each, "ended": ended, "peak_kib": peak}
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
