"""A few fixed, random features in place of each grid, image or very wide array.

They are never trained, so the pool can hold them in place of the observations, and a belief about
them stays a posterior.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax._arrays import as_rows, select, usable
from vime_jax._kinds import Kind, kind_of, patches, with_channels
from vime_jax._random import normal
from vime_jax.bonuses._interface import Transition

# A projection mixes channels for good, so numbers keep their own scales for as long as they can.
_MOST_BOOLEANS, _MOST_NUMBERS = 256, 1024
_CODES, _CODE_SIZE = 256, 4
_PATCH, _FILTERS = 4, 8

ENCODES = jax.make_user_context(True)

Weights = dict[str, jax.Array]


class Encoder(NamedTuple):
    """`weights` holds those of each encoded array, by its position in the observation."""

    template: Transition
    weights: dict[str, Weights]


def draw_encoder(key: jax.Array, obs: Any, size: int) -> dict[str, Weights]:
    """Weights for `size` features of each array of `obs` that needs them."""
    return {
        str(index): _draw(jax.random.fold_in(key, index), leaf, size)
        for index, leaf in enumerate(jax.tree.leaves(obs))
        if size and ENCODES.value and needs_encoding(leaf)
    }


def needs_encoding(leaf: Any) -> bool:
    most = _MOST_BOOLEANS if leaf.dtype == bool else _MOST_NUMBERS
    return kind_of(leaf.shape, leaf.dtype) != Kind.NUMBERS or leaf.size > most


def is_rich(obs: Any) -> bool:
    """Whether one observation holds an image, a grid of categories or very many numbers."""
    return any(leaf.dtype != bool and needs_encoding(leaf) for leaf in jax.tree.leaves(obs))


def encode(weights: dict[str, Weights], obs: Any, batch_shape: tuple[int, ...]) -> jax.Array:
    """Observations as rows, in which the arrays without weights are as they were."""
    parts = []
    for index, leaf in enumerate(jax.tree.leaves(obs)):
        rows = leaf.reshape(math.prod(batch_shape), *leaf.shape[len(batch_shape) :])
        parts.append(_features(weights[str(index)], rows) if str(index) in weights else rows)
    return as_rows(parts, (math.prod(batch_shape),))


def _draw(key: jax.Array, leaf: jax.Array, size: int) -> Weights:
    first_key, projection_key = jax.random.split(key)
    kind, weights = kind_of(leaf.shape, leaf.dtype), {}
    channels = math.prod(leaf.shape[2:])
    if kind == Kind.CATEGORIES:
        weights["codes"] = normal(first_key, (channels, _CODES, _CODE_SIZE))
    if kind == Kind.IMAGE:
        weights["filters"] = normal(first_key, (_PATCH**2 * channels, _FILTERS))
    width = jax.eval_shape(_first_layer, weights, leaf[None]).shape[1]
    return weights | {"projection": normal(projection_key, (width, size)) / math.sqrt(width)}


def _first_layer(weights: Weights, rows: jax.Array) -> jax.Array:
    if "codes" in weights:
        cells = with_channels(rows, rows.ndim - 1).astype(jnp.int32) % _CODES
        vectors = (codes[cells[..., channel]] for channel, codes in enumerate(weights["codes"]))
        rows = functools.reduce(jnp.add, vectors)
    if "filters" in weights:
        squares = patches(with_channels(rows, rows.ndim - 1), _PATCH).astype(jnp.float32)
        rows = jnp.abs(squares @ weights["filters"])
    return as_rows(rows, rows.shape[:1])


def _features(weights: Weights, rows: jax.Array) -> jax.Array:
    features = _first_layer(weights, rows) @ weights["projection"]
    if not jnp.issubdtype(rows.dtype, jnp.floating):
        return features
    # The bonus must still find, and count, the rows that were not finite.
    return select(usable(as_rows(rows, rows.shape[:1])), features, jnp.inf)
