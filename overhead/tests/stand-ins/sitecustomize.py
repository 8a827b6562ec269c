"""PyTorch and Proton, over the fake CUPTI. A step of the optimizer or a replay is one kernel."""

import ctypes
import functools
import itertools
import json
import os
import signal
import sys
from pathlib import Path
from unittest.mock import MagicMock


@functools.cache
def start_cuda():
    if tool := os.environ.get("CUDA_INJECTION64_PATH"):
        ctypes.CDLL(tool).InitializeInjection()
    return ctypes.CDLL(os.environ["CUPTI_PATH"])


step_numbers = itertools.count()


def step():
    # FAKE_PYTHON_FAILURE ends the program in a turn, after the warm-up.
    failure = (
        os.environ.get("FAKE_PYTHON_FAILURE") if next(step_numbers) == 10 else None
    )
    if failure == "exception":
        raise RuntimeError("out of luck")
    if failure == "signal":
        signal.raise_signal(signal.SIGKILL)
    start_cuda().fakeLaunch(b"step", ctypes.c_int64(9))


def write(path, value, size):
    # With FAKE_NO_INJECTION, these profilers see nothing either.
    text = json.dumps(value)
    if "FAKE_NO_INJECTION" in os.environ:
        text = text.replace("kernel", "other").replace("count", "other")
    Path(path).write_text(text.ljust(size))


events = [{"cat": "kernel"}, {"cat": "cuda_runtime"}, {"cat": "ac2g"}, {}] * 12
leaves = [{"metrics": {"count": count}, "children": []} for count in (5, 7)]
tree = {"metrics": {"count": 0}, "children": leaves}

torch, triton = MagicMock(), MagicMock()
torch.optim.AdamW().step = torch.cuda.CUDAGraph().replay = step
profile = torch.profiler.profile().__enter__()
profile.export_chrome_trace = lambda path: write(path, {"traceEvents": events}, 1200)
triton.profiler.start = lambda path: write(f"{path}.hatchet", [tree, {}], 240)
sys.modules.update(
    {"torch": torch, "triton": triton, "triton.profiler": triton.profiler}
)
