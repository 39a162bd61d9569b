"""Running mean and variance, for standardising features."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from vime_jax._arrays import masked_mean


class Moments(NamedTuple):
    """The mean and variance of each feature over all the rows seen.

    `seen` is a float, so it cannot wrap. Once a batch is too small to change it, old rows are
    very slowly forgotten.
    """

    seen: jax.Array
    mean: jax.Array
    variance: jax.Array

    @classmethod
    def empty(cls, features: int) -> Self:
        """Moments of no rows, which leave features as they are."""
        zeros = jnp.zeros(features, jnp.float32)
        return cls(jnp.zeros((), jnp.float32), zeros, jnp.ones_like(zeros))

    def add(self, rows: jax.Array, mask: jax.Array) -> "Moments":
        """Include the `rows` [n, features] where `mask` holds, by Welford's batched update."""
        added = jnp.sum(mask, dtype=jnp.float32)
        seen = self.seen + added
        share = added / jnp.maximum(seen, 1)
        # Averaging offsets from a nearby value keeps a constant feature exactly constant.
        origin = jnp.where(self.seen > 0, self.mean, jnp.where(added > 0, rows[mask.argmax()], 0))
        offsets = rows - origin
        shift = masked_mean(offsets, mask)
        batch_variance = masked_mean((offsets - shift) ** 2, mask)
        variance = (1 - share) * (self.variance + share * shift**2) + share * batch_variance
        return Moments(seen, origin + share * shift, variance)

    @property
    def std(self) -> jax.Array:
        # Variation below float32's resolution at the mean is rounding, not signal.
        return jnp.maximum(jnp.sqrt(self.variance), 2e-7 * jnp.abs(self.mean) + 1e-12)

    def standardize(self, rows: jax.Array, limit: float) -> jax.Array:
        """`rows` in standard deviations from the mean, clipped to ±`limit`."""
        return jnp.clip((rows - self.mean) / self.std, -limit, limit)
