"""What each array of an observation holds, which decides the network that reads it."""

import enum
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_LEAST_GRID_SIDE, _LEAST_IMAGE_SIDE, _MOST_COLOURS = 3, 24, 16
_MOST_CATEGORIES = 64


class Kind(enum.StrEnum):
    NUMBERS = "numbers"
    CATEGORIES = "categories"
    IMAGE = "image"


def kind_of(shape: Sequence[int], dtype: Any, values: int | None = None) -> Kind:
    """Judge one unbatched array. `values` is how many an integer can take, if that is known."""
    if len(shape) not in (2, 3) or min(shape[:2]) < _LEAST_GRID_SIDE:
        return Kind.NUMBERS
    is_integer = jnp.issubdtype(dtype, jnp.integer)
    if is_integer and values is not None and values <= _MOST_CATEGORIES:
        return Kind.CATEGORIES
    has_colours = len(shape) == 3 and shape[2] <= _MOST_COLOURS
    is_bytes = dtype == np.uint8 and (len(shape) == 2 or has_colours)
    is_floats = jnp.issubdtype(dtype, jnp.floating) and has_colours
    if min(shape[:2]) >= _LEAST_IMAGE_SIDE and (is_bytes or is_floats):
        return Kind.IMAGE
    return Kind.CATEGORIES if is_integer and values is None else Kind.NUMBERS


def with_channels(grids: jax.Array, axes: int) -> jax.Array:
    """A batch of `grids` that have 2 or 3 `axes` each, as [..., rows, columns, channels]."""
    return grids[..., None] if axes == 2 else grids


def patches(images: jax.Array, side: int) -> jax.Array:
    """[..., rows, columns, channels] cut into squares, whose pixels become the last axis.

    A product with these is a convolution whose stride is its size. Unlike XLA's own convolution,
    it stays fast on a CPU under vmap.
    """
    *batch, rows, columns, channels = images.shape
    padding = [(0, 0)] * len(batch) + [(0, -rows % side), (0, -columns % side), (0, 0)]
    rows, columns = -(-rows // side), -(-columns // side)
    squares = jnp.pad(images, padding).reshape(*batch, rows, side, columns, side * channels)
    return squares.swapaxes(-3, -2).reshape(*batch, rows, columns, side * side * channels)
