"""Runs one fused kernel 25 times."""

import jax
import jax.numpy as jnp

step = jax.jit(lambda values: jnp.sin(values) + 1)
values = jnp.ones(1 << 20)
for _ in range(25):
    values = step(values)
values.block_until_ready()
