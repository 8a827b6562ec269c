"""Trains a small network for a few steps, with an NVTX range for each of PyTorch's operators."""

import torch


def main() -> None:
    torch.manual_seed(0)
    layers = [torch.nn.Linear(4096, 4096), torch.nn.LayerNorm(4096), torch.nn.GELU()]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.randn(1024, 4096, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        model(data).square().mean().backward()
        optimizer.step()

    step()
    # ANCHOR: operators
    with torch.cuda.profiler.profile(), torch.autograd.profiler.emit_nvtx():
        for _ in range(10):
            step()
    # ANCHOR_END: operators


if __name__ == "__main__":
    main()
