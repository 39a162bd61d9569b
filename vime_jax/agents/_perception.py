"""The first layers of our networks, for observations that hold grids or images."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from vime_jax._kernels import computed_once
from vime_jax._kinds import Kind, patches
from vime_jax.agents._view import Features, Seen

_MOST_ONE_HOTS, _EMBEDDING_SIZE = 4096, 8
_FIRST_PATCH, _FIRST_FILTERS, _FILTERS = 4, 16, 32
_LAST_CELLS = 16


def perceive(features: Features) -> jax.Array:
    """Rows of numbers. Call it within a compact module, which then owns the weights."""
    if not isinstance(features, Seen):
        return features
    *batch, width = features.numbers.shape
    rows = math.prod(batch)
    parts = [features.numbers.reshape(rows, width).T]
    for grid, cells in zip(features.grids, features.cells, strict=True):
        name = f"grid_{grid.leaf}"
        is_image = grid.kind == Kind.IMAGE
        module = _Convolutions(name=name) if is_image else _Embedding(grid.ranges, name=name)
        parts.append(module(cells.reshape(rows, *cells.shape[-3:])).T)
    # Our MLP reads columns. Joined as such, the widest array of a step is never transposed.
    return jnp.concatenate(parts).T.reshape(*batch, -1)


class _Embedding(nn.Module):
    """A small grid is one-hot, so that the next layer holds a vector for each value of each cell.

    The cells of a large one share their vectors.
    """

    ranges: tuple[tuple[int, int], ...]

    @nn.compact
    def __call__(self, cells: jax.Array) -> jax.Array:
        lowest, counts = np.transpose(self.ranges)
        values = cells.astype(jnp.int32) - lowest.astype(np.int32)
        if math.prod(cells.shape[-3:]) * counts.max() <= _MOST_ONE_HOTS:
            columns = computed_once(values.reshape(len(cells), -1).T)
            one_hots = jax.nn.one_hot(columns, int(counts.max()), dtype=jnp.float32, axis=0)
            return computed_once(one_hots).reshape(-1, len(cells)).T
        # As a product, a look-up has a gradient that is a product too, and not a slow scatter.
        one_hots = jax.nn.one_hot(values, int(counts.max()), dtype=jnp.float32)
        start = nn.initializers.normal(1 / math.sqrt(len(counts)))
        table = self.param("table", start, (*one_hots.shape[-2:], _EMBEDDING_SIZE), jnp.float32)
        vectors = jnp.tensordot(one_hots, table)
        # Uncentred, a thousand cells of floor would drown the one that matters.
        return (vectors - vectors.mean(axis=(1, 2), keepdims=True)).reshape(len(cells), -1)


class _Convolutions(nn.Module):
    """Strided convolutions down to a few cells. The pixels' units do not matter to them."""

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        x = patches(image, _FIRST_PATCH).astype(jnp.float32)
        x = nn.relu(nn.Dense(_FIRST_FILTERS)(_standardized(x)))
        while x.shape[-3] * x.shape[-2] > _LAST_CELLS:
            x = nn.relu(nn.Dense(_FILTERS, kernel_init=nn.initializers.he_normal())(patches(x, 2)))
        return x.reshape(len(x), -1)


def _standardized(images: jax.Array) -> jax.Array:
    """Each image over its own root mean square, which keeps what is dark and what is light."""
    return images * jax.lax.rsqrt(jnp.mean(images**2, axis=(-3, -2, -1), keepdims=True) + 1e-12)
