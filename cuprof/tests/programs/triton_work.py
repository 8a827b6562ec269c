"""Runs `add_one` 25 times."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values):
    places = values + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(places, tl.load(places) + 1)


values = torch.zeros(1 << 20, device="cuda")
for _ in range(25):
    add_one[(1024,)](values)
assert values[0].item() == 25
