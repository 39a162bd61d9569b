"""What a stretch of training reports, summed in constant memory."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from vime_jax._arrays import where_measured
from vime_jax.agents._environments import Outcome


class Metrics(NamedTuple):
    """One call of `Agent.run`.

    Attributes:
        episodes: Episodes finished by the policy that gets evaluated.
        episode_return: Their mean task reward, without the bonus. NaN if there were none.
        explorer_episodes: Episodes finished by the explorer.
        explorer_return: Their mean task reward. NaN if there were none.
        invalid_steps: Environment steps left out because they were not finite.
        diagnostics: Means of the learners' losses and the bonus's metrics, by name. NaN for one
            that was not computed during the call. "outliers" counts the steps whose observation or
            reward was far outside its scale.

    Under `jax.debug_nans`, −inf takes the place of NaN.
    """

    episodes: jax.Array
    episode_return: jax.Array
    explorer_episodes: jax.Array
    explorer_return: jax.Array
    invalid_steps: jax.Array
    diagnostics: dict[str, jax.Array]


class Mean(NamedTuple):
    """A running mean of an array, or of a pytree of arrays that are always added together."""

    total: Any
    added: jax.Array

    @classmethod
    def empty(cls, like: Any = 0.0) -> Self:
        total = jax.tree.map(lambda leaf: jnp.zeros(jnp.shape(leaf), jnp.float32), like)
        return cls(total, jnp.zeros((), jnp.uint32))

    def add(self, total: Any, count: jax.Array | int = 1) -> "Mean":
        summed = jax.tree.map(lambda a, b: a + jnp.asarray(b, jnp.float32), self.total, total)
        return Mean(summed, self.added + jnp.asarray(count, jnp.uint32))

    def add_where(self, values: jax.Array, mask: jax.Array) -> "Mean":
        return self.add(jnp.sum(values, where=mask), jnp.sum(mask))

    @property
    def value(self) -> Any:
        count = jnp.maximum(self.added, 1).astype(jnp.float32)
        return jax.tree.map(lambda total: where_measured(self.added > 0, total / count), self.total)


class Tally(NamedTuple):
    """The sums behind the next `Metrics`."""

    returns: Mean
    explorer_returns: Mean
    invalid_steps: jax.Array
    learning: Mean
    bonus: Mean
    outliers: jax.Array

    @classmethod
    def empty(cls) -> Self:
        invalid, outliers = (jnp.zeros((), jnp.uint32) for _ in range(2))
        return cls(Mean.empty(), Mean.empty(), invalid, Mean.empty({}), Mean.empty({}), outliers)

    def add_outliers(self, is_outlier: jax.Array) -> "Tally":
        return self._replace(outliers=self.outliers + jnp.sum(is_outlier, dtype=jnp.uint32))

    def add_diagnostics(self, learning: dict[str, Any], bonus: dict[str, Any]) -> "Tally":
        """Include one update's metrics. A learner's "outliers" are summed, and not averaged."""
        return self._replace(
            learning=self.learning.add(learning),
            bonus=self.bonus.add(bonus),
            outliers=self.outliers + jnp.asarray(learning.get("outliers", 0), jnp.uint32),
        )

    def cleared(self, condition: bool | jax.Array) -> "Tally":
        return jax.tree.map(lambda total: jnp.where(condition, 0, total), self)

    def add_outcome(self, outcome: Outcome, exploring: jax.Array) -> "Tally":
        returns, ended = outcome.episode_return, outcome.ended
        return self._replace(
            returns=self.returns.add_where(returns, ended & ~exploring),
            explorer_returns=self.explorer_returns.add_where(returns, ended & exploring),
            invalid_steps=self.invalid_steps + jnp.sum(~outcome.valid, dtype=jnp.uint32),
        )

    def metrics(self) -> Metrics:
        bonus = {f"bonus_{name}": value for name, value in self.bonus.value.items()}
        return Metrics(
            episodes=self.returns.added,
            episode_return=self.returns.value,
            explorer_episodes=self.explorer_returns.added,
            explorer_return=self.explorer_returns.value,
            invalid_steps=self.invalid_steps,
            diagnostics=self.learning.value | bonus | {"outliers": self.outliers},
        )
