"""An exact belief about what each action does while each flag of the observation is on."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


class FlagCounts(NamedTuple):
    """A flag is a channel that has only ever been 0 or one other value, such as a cell of a grid.

    Each pair of a flag and an action has an unknown mean outcome of its own, which is observed
    with noise of variance 1 whenever that action is taken while that flag is on. The belief's
    precision is then diagonal, and holds the counts.
    """

    counts: jax.Array  # [channels, actions]
    level: jax.Array  # Each channel's first value other than 0.
    is_flag: jax.Array

    @classmethod
    def empty(cls, channels: int, actions: int) -> Self:
        counts = jnp.zeros((channels, actions), jnp.float32)
        return cls(counts, jnp.zeros(channels, jnp.float32), jnp.ones(channels, bool))

    def add(self, obs: jax.Array, one_hot_action: jax.Array) -> "FlagCounts":
        """Count the rows of `obs` [n, channels]. A row of zeros changes nothing."""
        is_on = obs != 0
        high, low = obs.max(axis=0), obs.min(axis=0)
        level = jnp.where(self.level != 0, self.level, jnp.where(high > 0, high, low))
        is_flag = self.is_flag & jnp.all(~is_on | (obs == level), axis=0)
        return FlagCounts(
            self.counts + is_on.T.astype(jnp.float32) @ one_hot_action, level, is_flag
        )

    def gain(self, obs: jax.Array, one_hot_action: jax.Array, sigma: ArrayLike) -> jax.Array:
        """The expected gain in nats of each row, under the prior N(0, `sigma`²)."""
        gains = (obs != 0).astype(jnp.float32) @ self._gains(sigma)
        return jnp.sum(gains * one_hot_action, axis=-1)

    def total_gain(self, sigma: ArrayLike) -> jax.Array:
        """The sum of `gain` over all the rows that were counted."""
        return jnp.sum(self.counts * self._gains(sigma))

    def _gains(self, sigma: ArrayLike) -> jax.Array:
        return jnp.where(self.is_flag[:, None], gain_after(self.counts, sigma), 0)


def gain_after(count: ArrayLike, sigma: ArrayLike) -> jax.Array:
    """What one more outcome teaches of a mean with the prior N(0, `sigma`²), after `count`."""
    return 0.5 * jnp.log1p(1 / (count + jnp.asarray(sigma, jnp.float32) ** -2))
