"""Two variants of one Triton kernel. The first has too few warps for its tile, and spills."""

import torch
import triton
import triton.language as tl

SIDE = 4096


@triton.jit
def product(a, b, out, SIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, SIDE, 64):
        inner = start + tl.arange(0, 64)
        left = tl.load(a + rows[:, None] * SIDE + inner[None, :])
        right = tl.load(b + inner[:, None] * SIDE + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + rows[:, None] * SIDE + columns[None, :], total.to(tl.bfloat16))


a, b, out = torch.randn(3, SIDE, SIDE, device="cuda", dtype=torch.bfloat16)
for warps in (4, 8):
    for _ in range(6):
        product[SIDE // 128, SIDE // 256](a, b, out, SIDE, 128, 256, num_warps=warps)
torch.cuda.synchronize()
