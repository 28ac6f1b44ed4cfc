"""Every tenth batch has a new length, so JAX compiles again. Fixed: batches are padded to one length."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from common import FIXED, steady

table = jnp.ones((16384, 16384))
counter = itertools.count()
results = []


@jax.jit
def score(table, ids):
    return jax.lax.fori_loop(0, 8, lambda _, t: jnp.sin(t) + ids.sum(), table)[0, 0]


def step():
    length = 512 if FIXED else 256 + next(counter) // 10
    results[:] = [score(table, np.zeros(length, np.float32))]  # planted


steady(step, 150, lambda: results[0].block_until_ready())
