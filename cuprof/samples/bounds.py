"""Three kinds of work, each held back by something else."""

import torch
from torch.cuda import nvtx


def main() -> None:
    matrix = torch.ones(4096, 4096, device="cuda")
    large = torch.ones(1 << 28, device="cuda")
    small = torch.ones(1024, device="cuda")
    for _ in range(10):
        with nvtx.range("product"):
            for _ in range(4):
                torch.mm(matrix, matrix)
            torch.cuda.synchronize()
        with nvtx.range("large addition"):
            for _ in range(12):
                large.add_(1)
            torch.cuda.synchronize()
        with nvtx.range("small additions"):
            for _ in range(500):
                small.add_(1)
            torch.cuda.synchronize()
    print(large[0].item(), small[0].item())


if __name__ == "__main__":
    main()
