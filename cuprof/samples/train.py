"""Trains a small transformer for a few steps. Under torchrun, each rank has a larger batch."""

import os

import torch
from torch.cuda import nvtx


def main() -> None:
    torch.manual_seed(0)
    rows = 8 << 3 * int(os.environ.get("RANK", "0"))
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.randn(rows, 64, 256)

    for step in range(33):
        with nvtx.range("warm-up" if step < 3 else "step"):
            with nvtx.range("forward"):
                loss = model(data.cuda()).square().mean()
            with nvtx.range("backward"):
                loss.backward()
            with nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
    print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
