"""Runs `add_one` 25 times."""

import cupy

add_one = cupy.ElementwiseKernel("float32 x", "float32 y", "y = x + 1", "add_one")
values = cupy.zeros(1 << 20, dtype=cupy.float32)
for _ in range(25):
    values = add_one(values)
assert values[0].item() == 25
