"""The soft maximum, in a form whose values and gradients stay finite."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

_SHORT_AXIS = 8


def fold(operation: Any, values: jax.Array) -> jax.Array:
    """Reduce the last axis by a ufunc. A short one is written out, so that it fuses."""
    if values.shape[-1] > _SHORT_AXIS:
        return operation.reduce(values, axis=-1)
    return functools.reduce(operation, jnp.unstack(values, axis=-1))


def soft_max(
    values: jax.Array, weights: jax.Array, temperature: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """α log Σ w exp(v / α) along the last axis, and each term's share of the sum."""
    peak = fold(jnp.maximum, jnp.where(weights > 0, jax.lax.stop_gradient(values), -jnp.inf))
    terms = relative_terms(values, weights, peak[..., None], temperature)
    total = fold(jnp.add, terms)
    return peak + temperature * jnp.log(total), terms / total[..., None]


def relative_terms(
    values: jax.Array, weights: jax.Array, peak: jax.Array, temperature: jax.Array
) -> jax.Array:
    """w exp((v − peak) / α). A term of weight 0 may lie above the peak, so it is never formed."""
    used = weights > 0
    return jnp.where(used, weights, 0) * jnp.exp(jnp.where(used, values - peak, 0) / temperature)


def soft_log(weights: jax.Array, temperature: jax.Array) -> jax.Array:
    """α log w, which is −inf with no gradient where w is 0."""
    used = weights > 0
    return jnp.where(used, temperature * jnp.log(jnp.where(used, weights, 1)), -jnp.inf)
