"""Splitting a batch into chunks of rows, to bound the memory of a per-row computation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from vime_jax._settings import number
from vime_jax.bnn._network import Noise

# Activations per chunk. Each costs some 20 bytes of working memory. Smaller chunks are slower on a
# CPU, whose threads then have too little to share; an accelerator needs larger ones still.
_CPU_BUDGET = 2**20
_ACCELERATOR_BUDGET = 2**24


def chunk_rows(chunk_size: int | None, values_per_row: int) -> int:
    """The rows to take at a time: `chunk_size`, or as many as fit the backend's budget."""
    if chunk_size is not None:
        return number("chunk_size", chunk_size, int, at_least=1)
    budget = _CPU_BUDGET if jax.default_backend() == "cpu" else _ACCELERATOR_BUDGET
    return max(1, budget // values_per_row)


def map_chunks(
    per_row: Callable[[jax.Array, Any, Noise], jax.Array],
    x: jax.Array,
    y: Any,
    noise: Noise,
    rows: int,
) -> jax.Array:
    """`per_row(x, y, noise)`, which gives one value a row, on at most `rows` rows at a time."""
    batch = x.shape[0]
    if batch <= rows:
        return per_row(x, y, noise)
    count = -(-batch // rows)
    rows = -(-batch // count)
    # The last chunk overlaps its neighbour, so the inputs are never padded or copied.
    starts = jnp.minimum(jnp.arange(count) * rows, batch - rows)

    def chunk(start: jax.Array) -> jax.Array:
        def take(array: jax.Array, axis: int = 0) -> jax.Array:
            return jax.lax.dynamic_slice_in_dim(array, start, rows, axis)

        own_noise = [zeta if zeta.shape[1] == 1 else take(zeta, 1) for zeta in noise]
        return per_row(take(x), jax.tree.map(take, y), own_noise)

    # The checkpoint bounds the memory of a backward pass too.
    values = jax.lax.map(jax.checkpoint(chunk), starts)
    return jnp.concatenate([values[:-1].ravel(), values[-1, count * rows - batch :]])
