"""Trains a small image classifier on random pictures, and prints how long a step takes."""

import time

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

BATCH, WARM_UP, STEPS, WIDTH = 256, 20, 200, 256


class Pictures(Dataset[tuple[Tensor, int]]):
    def __init__(self) -> None:
        self.pictures = torch.randint(256, (1000, 3, 40, 40), dtype=torch.uint8)

    def __len__(self) -> int:
        return BATCH * (WARM_UP + STEPS)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        top, left = torch.randint(9, (2,)).tolist()
        crop = self.pictures[index % 1000, :, top : top + 32, left : left + 32]
        picture = crop.flip(2).float()
        return (picture - picture.mean()) / picture.std(), index % 10


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.up(self.norm(x))
        hidden = nn.functional.gelu(hidden)
        return x + self.down(hidden)


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 8, stride=8)
        self.blocks = nn.Sequential(*[Block() for _ in range(16)])
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, pictures: Tensor) -> Tensor:
        x = self.blocks(self.patches(pictures).flatten(2).mT)
        return self.head(x.mean(1))


def main() -> None:
    model = Classifier().cuda().bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def train(pictures: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(pictures.bfloat16()), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    loader = DataLoader(Pictures(), BATCH, pin_memory=True)
    for step, (pictures, labels) in enumerate(loader):
        if step == WARM_UP:
            start = time.perf_counter()
        loss = train(pictures.cuda(non_blocking=True), labels.cuda(non_blocking=True))
    print(
        f"loss {loss:.2f}, {(time.perf_counter() - start) / STEPS * 1000:.2f} ms a step"
    )


if __name__ == "__main__":
    main()
