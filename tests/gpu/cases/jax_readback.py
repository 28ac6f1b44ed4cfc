"""A JAX solver checks its residual on the host after every iteration. Fixed: after every hundredth."""

import jax
import jax.numpy as jnp
from common import FIXED, steady

matrix = jax.random.normal(jax.random.key(0), (4096, 4096), jnp.bfloat16) / 64
state = {"x": jnp.ones((4096, 2048), jnp.bfloat16), "count": 0}


@jax.jit
def iterate(a, x):
    y = jnp.tanh(a @ x)
    return y, jnp.abs(y - x).max().astype(jnp.float32)


def step():
    state["x"], residual = iterate(matrix, state["x"])
    state["count"] += 1
    if not FIXED or state["count"] % 100 == 0:
        state["converged"] = float(residual) < 0  # planted


steady(step, 5000, lambda: state["x"].block_until_ready())
