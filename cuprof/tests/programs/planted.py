"""Jobs with no NVTX, each with a planted fault. Usage: planted.py JOB [fixed]

A comment that starts with "mark:" lets a test find its line. A job that has a loop prints
"ready" after its warm-up, and waits for a line of input. In the end it prints the nanoseconds of a
step by its own clock.
"""

import collections
import json
import sys
import time

IS_FIXED = sys.argv[2:] == ["fixed"]

if sys.argv[1] != "jax_step":
    import torch
    from torch import nn


class Clock:
    """Times the steps after the warm-up."""

    def __init__(self, warm_up, wait=None):
        self.steps, self.wait = -warm_up, wait or torch.cuda.synchronize

    def tick(self):
        self.steps += 1
        if self.steps == 0:
            self.wait()
            print("ready", flush=True)
            sys.stdin.readline()
            self.start = time.perf_counter_ns()

    def stop(self):
        self.wait()
        print((time.perf_counter_ns() - self.start) // self.steps, flush=True)


def make_model(width, depth):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.LayerNorm(width)
            self.up = nn.Linear(width, 4 * width)
            self.down = nn.Linear(4 * width, width)

        def forward(self, x):
            y = self.norm(x)  # mark: norm
            y = self.up(y)  # mark: up
            y = nn.functional.gelu(y[:, : 4 * width])  # mark: gelu
            return x + self.down(y)  # mark: down

    return nn.Sequential(*[Block() for _ in range(depth)]).cuda().bfloat16()


def make_batch(rows, width):
    return torch.randn(rows, width, device="cuda", dtype=torch.bfloat16)


def trainer(model, **options):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, **options)

    def train(batch, forward=model):
        optimizer.zero_grad()
        loss = forward(batch).float().square().mean()  # mark: loss
        loss.backward()  # mark: backward
        optimizer.step()  # mark: optimizer
        return loss

    return train


def loader():
    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 130

        def __getitem__(self, index):
            time.sleep(0 if IS_FIXED else 0.12)
            return torch.full((1024,), 0.5)

    train, clock = trainer(make_model(1024, 8), fused=True), Clock(10)
    batches = torch.utils.data.DataLoader(Rows(), num_workers=4, pin_memory=True)
    for row in batches:  # mark: loader
        batch = row.cuda(non_blocking=True).bfloat16().repeat(16384, 1)
        loss = train(batch)
        if not IS_FIXED:
            loss.item()
        clock.tick()
    clock.stop()


def graph_break():
    """The fixed step is long enough to hide a slow host. Six breaks still show on a quick one."""

    class Checked(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = make_model(1024, 1)

        def forward(self, x):
            if not IS_FIXED and x.isnan().any():  # mark: graph_break
                raise ValueError
            return self.block(x)

    model = nn.Sequential(*[Checked() for _ in range(6)])
    batch = make_batch(12288, 1024)
    compiled = torch.compile(model, mode="reduce-overhead")
    train, clock = trainer(model, fused=True), Clock(10)
    for _ in range(210):
        torch.compiler.cudagraph_mark_step_begin()
        train(batch, compiled)
        clock.tick()
    clock.stop()


def generation():
    torch.set_grad_enabled(False)
    width, words = 4096, 32000
    embedding = nn.Embedding(words, width, device="cuda", dtype=torch.bfloat16)
    with torch.device("cuda"):
        model = make_model(width, 12)
    token, text, clock = torch.zeros(1, dtype=torch.long).cuda(), [], Clock(10)
    for _ in range(210):
        scores = model(embedding(token).expand(1024, width))[-1] @ embedding.weight.T
        token = scores.argmax().view(1)
        text.append(token if IS_FIXED else token.item())  # mark: generation
        # This stands for turning the last token into text, and sending that.
        sum(range(60_000))
        clock.tick()
    clock.stop()


def allocation():
    train, clock = trainer(make_model(1024, 4), fused=True), Clock(5)
    batch = make_batch(16384, 1024)
    for _ in range(65):
        train(batch)
        if not IS_FIXED:
            torch.cuda.empty_cache()  # mark: allocation
        clock.tick()
    clock.stop()


def small_kernels():
    train = trainer(make_model(256, 8), capturable=True, fused=True)
    batch, clock = make_batch(512, 256), Clock(10)
    graph = torch.cuda.CUDAGraph()
    if IS_FIXED:
        with torch.cuda.stream(torch.cuda.Stream()):
            train(batch)
        with torch.cuda.graph(graph):  # mark: capture
            train(batch)
    for _ in range(210):
        graph.replay() if IS_FIXED else train(batch)
        clock.tick()
    clock.stop()


def jax_step():
    import jax
    import numpy as np

    def loss_of(weights, x):
        for layer, weight in enumerate(weights):
            with jax.named_scope(f"layer{layer}"):
                x = jax.numpy.tanh(x @ weight)
        return (x**2).mean()

    @jax.jit
    def train(weights, x):
        loss, gradients = jax.value_and_grad(loss_of)(weights, x)
        return [w - 0.01 * g for w, g in zip(weights, gradients)], loss

    weights = [jax.numpy.full((rows, 4096), 1e-4) for rows in [1024, 4096, 4096, 4096]]
    batch = np.ones((4096, 1024), np.float32)
    batch = jax.device_put(batch) if IS_FIXED else batch
    clock = Clock(5, lambda: jax.block_until_ready(weights))
    for _ in range(105):
        weights, loss = train(weights, batch)  # mark: jax_step
        if not IS_FIXED:
            float(loss)  # mark: jax_wait
        clock.tick()
    clock.stop()


def leak():
    train, history = trainer(make_model(1024, 2)), []
    for step in range(6):
        batch = make_batch(4096 + 512 * step, 1024)
        history.append(batch.float().repeat(1, 8))  # mark: leak
        train(batch)
    held = sum(tensor.nbytes for tensor in history)
    print(json.dumps([held, torch.cuda.max_memory_allocated()]))


def eager(steps=5):
    train, batch = trainer(make_model(256, 3)), make_batch(512, 256)
    for _ in range(steps):
        train(batch)
    torch.cuda.synchronize()


def eager_under_torch_profiler():
    """Prints how many kernels torch.profiler gives each marked line, forward and backward."""
    with open(__file__) as file:
        marked = {n for n, text in enumerate(file, 1) if "# mark" + ":" in text}

    class LineRanges(torch.overrides.TorchFunctionMode):
        """torch.profiler's own stacks have the first line of each function, and not the current one."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            frame = sys._getframe(1)
            while frame.f_code.co_filename != __file__:
                frame = frame.f_back
            with torch.profiler.record_function(f"line {frame.f_lineno}"):
                return function(*args, **(kwargs or {}))

    # torch.profiler would count the loading of each kernel as a kernel.
    eager()
    with torch.profiler.profile() as profile, LineRanges():
        eager()

    def ancestors(event):
        while event:
            yield event
            event = event.cpu_parent

    def line_of(event):
        names = [outer.name for outer in ancestors(event)]
        return next((int(n[5:]) for n in names if n.startswith("line ")), None)

    events = [e for e in profile.events() if e.device_type.name == "CPU"]
    # An operator that makes no node has the number of the next that does.
    forward_lines = {e.sequence_nr: line_of(e) for e in events if line_of(e)}
    counts = collections.defaultdict(lambda: [0, 0])
    for event in events:
        kernels = sum(not k.name.startswith(("Mem", "line")) for k in event.kernels)
        nodes = [e for e in ancestors(event) if "evaluate_function" in e.name]
        if nodes and nodes[0].sequence_nr >= 0:
            counts[forward_lines[nodes[0].sequence_nr]][1] += kernels
        elif not nodes:
            counts[line_of(event)][0] += kernels
    print(json.dumps({line: counts[line] for line in marked if any(counts[line])}))


def compiled_with_origins():
    torch._inductor.config.comment_origin = True

    @torch.compile
    def activate(x):
        y = x @ x
        return y.sin().relu()  # mark: fused

    activate(make_batch(256, 256))  # mark: compiled_call
    torch.cuda.synchronize()


def triton_variants():
    import triton

    global tl
    import triton.language as tl

    @triton.jit
    def double(values, SIZE: tl.constexpr):
        offsets = tl.program_id(0) * SIZE + tl.arange(0, SIZE)
        tl.store(values + offsets, 2 * tl.load(values + offsets))

    values = torch.ones(1 << 20, device="cuda")
    for launches, warps in [(3, 4), (5, 8)]:
        for _ in range(launches):
            double[(1024,)](values, 1024, num_warps=warps)
    torch.cuda.synchronize()


globals()[sys.argv[1]]()
