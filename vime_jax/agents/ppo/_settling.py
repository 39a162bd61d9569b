"""How a goal is kept once it is found: when to hand over, and which weights to evaluate."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from vime_jax._arrays import select
from vime_jax._moments import Moments

# A record speaks of a policy that keeps changing, so it weighs as at most this many episodes.
_EPISODES_REMEMBERED = 8
# In standard errors. The best of many records is a lucky one, so a slump needs more proof.
_LEAD, _SLUMP = 1.0, 2.0


def record(returns: Moments, episode_return: jax.Array, ended: jax.Array) -> Moments:
    """One learner's recent task `returns`, with the episodes that `ended` in a rollout."""
    remembered = returns._replace(seen=jnp.minimum(returns.seen, _EPISODES_REMEMBERED))
    return remembered.add(episode_return.reshape(-1, 1), ended.ravel())


def leads(one: Moments, other: Moments, errors: float = _LEAD) -> jax.Array:
    """Whether the mean of `one` is the higher by more than so many standard errors."""
    variance = sum(each.variance[0] / jnp.maximum(each.seen, 1) for each in (one, other))
    is_ahead = one.mean[0] - other.mean[0] > errors * jnp.sqrt(variance)
    return (one.seen > 0) & (other.seen > 0) & is_ahead


class Average(NamedTuple):
    """A `running` mean of the exploiter's weights, and the last copy of it from outside a slump.

    That copy, `held`, is what gets evaluated. It keeps the moments that its weights were used with.
    """

    running: Any
    held: tuple[Any, Moments | None]
    best: Moments

    @classmethod
    def start(cls, actor: Any, obs_moments: Moments | None) -> Self:
        return cls(actor, jax.tree.map(jnp.copy, (actor, obs_moments)), Moments.empty(1))

    def add(
        self, actor: Any, obs_moments: Moments | None, returns: Moments, rate: ArrayLike
    ) -> "Average":
        """Include weights that earn `returns`, with the share `rate`."""
        running = optax.incremental_update(actor, self.running, jnp.float32(rate))
        is_best = (self.best.seen < _EPISODES_REMEMBERED) | leads(returns, self.best, 0)
        best = select(is_best, returns, self.best)
        # A slump's failures widen its own spread, which must not excuse it.
        is_slump = leads(best, returns._replace(variance=best.variance), _SLUMP)
        return Average(running, select(is_slump, self.held, (running, obs_moments)), best)
