"""Runs one fused kernel 25 times.

With the argument `profile`, it runs 7 more under jax.profiler, and prints how many of
those it saw with the name of their XLA operation.
"""

import glob
import gzip
import json
import sys

import jax
import jax.numpy as jnp

step = jax.jit(lambda values: jnp.sin(values) + 1)


def run(values, count):
    for _ in range(count):
        values = step(values)
    return values.block_until_ready()


values = run(jnp.ones(1 << 20), 25)
if "profile" in sys.argv:
    with jax.profiler.trace("profile", create_perfetto_trace=True):
        run(values, 7)
    [path] = glob.glob("profile/**/perfetto_trace.json.gz", recursive=True)
    with gzip.open(path) as file:
        events = json.load(file)["traceEvents"]
    print(sum("hlo_op" in event.get("args", {}) for event in events))
