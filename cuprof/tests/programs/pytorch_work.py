"""PyTorch's ways of using a GPU. The first argument names one of the functions below."""

import json
import multiprocessing
import os
import sys
import tempfile
import time

import torch
from torch.cuda import nvtx


def additions(count):
    values = torch.ones(1024, device="cuda")
    with nvtx.range("measured"):
        for _ in range(count):
            values.add_(1)
    assert values[0].item() == count + 1


def training():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 64, 256, device="cuda")

    def steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
        torch.cuda.synchronize()

    steps(20)
    return steps


def eager():
    steps = training()
    with nvtx.range("measured"):
        steps(30)


def eager_under_torch_profiler():
    """Prints the name and the microseconds of each kernel."""
    steps = training()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        steps(30)
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json") as file:
            events = json.load(file)["traceEvents"]
    kernels = [(it["name"], it["dur"]) for it in events if it.get("cat") == "kernel"]
    print(json.dumps(kernels))


def profiles_itself():
    additions(5)
    time.sleep(1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        additions(5)
    additions(5)


def compiled():
    fused = torch.compile(lambda values: (values.sin() + 1) * 2)
    values = torch.ones(1 << 20, device="cuda")
    fused(values)
    with nvtx.range("measured"):
        for _ in range(12):
            fused(values)
    torch.cuda.synchronize()


def graphs():
    values = torch.zeros(1024, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(3):
            values.add_(1)
    with nvtx.range("measured"):
        for _ in range(20):
            graph.replay()
    assert values[0].item() == 60


def data_loader():
    total = torch.zeros(4, 256, device="cuda")
    rows = torch.ones(64, 256)
    loader = torch.utils.data.DataLoader(rows, 4, num_workers=2, pin_memory=True)
    with nvtx.range("measured"):
        for batch in loader:
            total.add_(batch.cuda(non_blocking=True))
    assert total[0, 0].item() == 16


def one_rank():
    additions(10 * (1 + int(os.environ["RANK"])))


def pool():
    """The first worker ends with _exit, and the second with SIGTERM."""
    context = multiprocessing.get_context("fork")
    worker = context.Process(target=additions, args=(10,))
    worker.start()
    with context.Pool(1) as workers:
        workers.map(additions, [20])
    worker.join()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
