"""PyTorch's ways of using a GPU. The first argument names one of the functions below."""

import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.cuda import nvtx
from torch.utils.checkpoint import checkpoint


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


def windows_under_training():
    """Opens and closes windows while another thread trains. The second argument counts them."""
    steps = training()
    is_over = threading.Event()

    def train():
        while not is_over.is_set():
            steps(1)

    with ThreadPoolExecutor() as threads:
        trainer = threads.submit(train)
        try:
            for _ in range(int(sys.argv[2])):
                with torch.cuda.profiler.profile():
                    time.sleep(0.002)
        finally:
            is_over.set()
        trainer.result()


def trace_events(profile):
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json") as file:
            return json.load(file)["traceEvents"]


def eager_under_torch_profiler():
    """Prints the name and the microseconds of each kernel."""
    steps = training()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile:
        steps(30)
    events = trace_events(profile)
    kernels = [(it["name"], it["dur"]) for it in events if it.get("cat") == "kernel"]
    print(json.dumps(kernels))


def products(after_step=lambda: None):
    """Trains on products so large that no profiler changes a step's time."""
    layers = [torch.nn.Linear(4096, 4096) for _ in range(4)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    batch = torch.randn(4096, 4096, device="cuda")
    for _ in range(20):
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
        after_step()


def products_under_torch_profiler():
    schedule = torch.profiler.schedule(wait=4, warmup=2, active=4, repeat=1)
    with torch.profiler.profile(schedule=schedule, with_stack=True) as profile:
        products(profile.step)
    profile.export_chrome_trace("trace.json.gz")


def profiles_itself():
    """Prints what torch.profiler saw in two sessions, the first of which takes 3 s."""
    additions(5)
    seen = []
    for seconds in (3, 0):
        with torch.profiler.profile() as profile:
            additions(10)
            time.sleep(seconds)
            additions(10)
        events = trace_events(profile)
        operators = [event for event in events if event["name"] == "aten::add_"]
        launches = {
            event["args"]["correlation"]: event
            for event in events
            if event["name"] == "cudaLaunchKernel"
            and event["tid"] == operators[0]["tid"]
        }
        delays = [
            event["ts"] - launches[event["args"]["correlation"]]["ts"]
            for event in events
            if event.get("cat") == "kernel" and "add" in event["name"]
        ]
        seen.append(sum(-1e3 < microseconds < 1e5 for microseconds in delays))
    print(json.dumps(seen))


def proton_after_launches():
    """Prints how many kernels Triton's profiler saw."""
    values = torch.ones(1024, device="cuda")
    additions(5)
    import triton.profiler as proton

    proton.start("proton")
    with proton.scope("scope"):
        for _ in range(7):
            values.add_(1)
    proton.finalize()
    with open("proton.hatchet") as file:
        scope = json.load(file)[0]["children"][0]
    print(scope["children"][0]["metrics"]["count"])


def proton_imported_first():
    import triton.profiler  # noqa: F401

    proton_after_launches()


def data_parallel():
    """Trains on a thread other than the main one, with NCCL and a hook that opens a range."""
    distributed = torch.distributed
    device = torch.device("cuda", 0)
    store = distributed.HashStore()
    distributed.init_process_group(
        "nccl", store=store, rank=0, world_size=1, device_id=device
    )

    def hook(gradient):
        with nvtx.range("hook"):
            return gradient * 2

    def train():
        layers = torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(4)])
        model = torch.nn.parallel.DistributedDataParallel(layers.cuda())
        layers[0].weight.register_hook(hook)
        batch = torch.randn(64, 256, device=device)
        for _ in range(10):
            with nvtx.range("forward"):
                loss = model(batch).sum()
            with nvtx.range("backward"):
                loss.backward()
            with nvtx.range("average"):
                distributed.all_reduce(batch, op=distributed.ReduceOp.AVG)

    trainer = threading.Thread(target=train)
    with nvtx.range("main waits"):
        trainer.start()
        trainer.join()
    torch.cuda.synchronize()
    distributed.destroy_process_group()


def side_by_side(*threads):
    """Runs the threads at once, or one after the other with the argument `in_turn`."""
    for thread in threads:
        thread.start()
        if "in_turn" in sys.argv:
            thread.join()
    for thread in threads:
        thread.join()
    torch.cuda.synchronize()


def train_linear_layers(name, depth):
    """Each step is one range, and runs its second half again through a checkpoint."""
    first, second = (
        torch.nn.Sequential(*[torch.nn.Linear(256, 256) for _ in range(depth)]).cuda()
        for _ in range(2)
    )
    batch = torch.randn(64, 256, device="cuda")
    for _ in range(50):
        with nvtx.range(name):
            checkpoint(second, first(batch), use_reentrant=True).sum().backward()


def two_trainers():
    """Two trainers share the autograd thread, while a third thread prepares batches."""

    def prepare():
        values = torch.ones(1024, device="cuda")
        for _ in range(200):
            with nvtx.range("prepare"):
                for _ in range(50):
                    values.add_(1)

    side_by_side(
        threading.Thread(target=train_linear_layers, args=("shallow", 5)),
        threading.Thread(target=train_linear_layers, args=("deep", 10)),
        threading.Thread(target=prepare),
    )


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
