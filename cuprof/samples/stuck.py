"""One step has a kernel that spins for half a minute, as a kernel does that waits for a lost flag."""

import os

import torch

print(os.getpid(), flush=True)
weights = torch.randn(1024, 1024, device="cuda")
for step in range(20):
    hidden = (weights @ weights).relu()
    torch.cuda._sleep(50_000_000_000 if step == 15 else 1000)
    total = hidden.sum()
    total.item()
