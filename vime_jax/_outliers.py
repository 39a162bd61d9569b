"""Keeping a rare, huge value from setting a feature's scale for good."""

import jax
import jax.numpy as jnp

from vime_jax._moments import Moments

_FEWEST_ROWS = 64
_DEVIATIONS = 1e3
# A bounded feature, such as a contact or a bump, may idle near 0 for long and then truly move.
_LEAST_DISTANCE = 10.0
# Counted this far out, outliers raise the scale only while over 1 row in 7² is one.
_COUNTED_DEVIATIONS = 7.0
_INFLATION = 100.0
# In typical rewards. A jackpot is often thousands of times the costs before it.
REWARD_OUTLIER = 1e5


def find(moments: Moments, rows: jax.Array) -> jax.Array:
    """Which `rows` have a feature far outside the spread that it has shown so far."""
    # A value that was counted even once lies within √n deviations, so its like are no outliers.
    reach = jnp.maximum(_DEVIATIONS, 2 * jnp.sqrt(moments.seen)) * moments.std
    is_far = jnp.abs(rows - moments.mean) > jnp.maximum(reach, _LEAST_DISTANCE)
    return jnp.any(is_far & _varies(moments), axis=-1) & (moments.seen >= _FEWEST_ROWS)


def tame(moments: Moments, rows: jax.Array, is_outlier: jax.Array) -> jax.Array:
    """`rows` as `moments` should count them."""
    reach = _COUNTED_DEVIATIONS * jnp.sqrt(moments.variance)
    near = jnp.clip(rows, moments.mean - reach, moments.mean + reach)
    return jnp.where(is_outlier[:, None], near, rows)


def is_young(moments: Moments, batch: int) -> jax.Array:
    """Whether `moments` are still checked for outliers that came before they could tell one."""
    return moments.seen <= _FEWEST_ROWS * max(batch, _FEWEST_ROWS)


def deflate(moments: Moments, rows: jax.Array, mask: jax.Array) -> tuple[Moments, jax.Array]:
    """`moments`, with those of a sample of their `rows` where that spreads a hundred times less.

    Also says whether any feature did.
    """
    sample = Moments.empty(rows.shape[1]).add(rows, mask)
    is_inflated = moments.std > jnp.maximum(_INFLATION * sample.std, 1)
    is_inflated &= _varies(sample) & (sample.seen > 0)
    return moments._replace(
        mean=jnp.where(is_inflated, sample.mean, moments.mean),
        variance=jnp.where(is_inflated, sample.variance, moments.variance),
    ), is_inflated.any()


def add_batch(moments: Moments, rows: jax.Array, mask: jax.Array) -> tuple[Moments, jax.Array]:
    """`moments` with many `rows` at once, guarded by all of the above. Also counts the outliers."""
    is_far = find(moments, rows) & mask
    moments = moments.add(tame(moments, rows, is_far), mask)
    sample = jnp.linspace(0, len(rows) - 1, _FEWEST_ROWS).astype(jnp.int32)
    is_checked = is_young(moments, len(rows)) & (len(rows) >= _FEWEST_ROWS)
    moments, was_inflated = deflate(moments, rows[sample], mask[sample] & is_checked)
    return moments, is_far.sum(dtype=jnp.uint32) + was_inflated


def _varies(moments: Moments) -> jax.Array:
    return jnp.sqrt(moments.variance) >= moments.std
