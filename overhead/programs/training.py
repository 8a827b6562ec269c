"""Trains a transformer."""

import argparse
from collections.abc import Callable

import torch


def prepare(width: int, sequences: int, tokens: int) -> Callable[[], None]:
    """Returns a function that runs one step, and waits for the GPU."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        width, nhead=width // 64, dim_feedforward=4 * width, batch_first=True
    )
    model = torch.nn.TransformerEncoder(layer, num_layers=6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(sequences, tokens, width).cuda()

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        torch.cuda.synchronize()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["width", "sequences", "tokens", "steps"]:
        parser.add_argument(name, type=int)
    args = parser.parse_args()

    step = prepare(args.width, args.sequences, args.tokens)
    warm_up_steps = min(max(args.steps // 5, 1), 20)
    for _ in range(warm_up_steps + args.steps):
        step()


if __name__ == "__main__":
    main()
