"""PyTorch and Proton, over the fake CUPTI. Each step of the optimizer is one kernel."""

import ctypes
import functools
import os
import sys
from pathlib import Path
from unittest.mock import MagicMock


@functools.cache
def start_cuda():
    if tool := os.environ.get("CUDA_INJECTION64_PATH"):
        ctypes.CDLL(tool).InitializeInjection()
    return ctypes.CDLL(os.environ["CUPTI_PATH"])


torch, triton = MagicMock(), MagicMock()
torch.optim.AdamW().step = lambda: start_cuda().fakeLaunch(b"step", ctypes.c_int64(9))
profile = torch.profiler.profile().__enter__()
profile.export_chrome_trace = lambda path: Path(path).write_bytes(bytes(1200))
triton.profiler.start = lambda path: Path(path).write_bytes(bytes(120))
sys.modules.update(
    {"torch": torch, "triton": triton, "triton.profiler": triton.profiler}
)
