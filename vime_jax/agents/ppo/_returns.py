"""Advantages, and the units in which they are taken."""

from typing import NamedTuple, Self

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._arrays import masked_mean, varying

_FORGETTING = 0.02
# One rollout counts as at most this many times the scale, so an outlier cannot set it for long.
_LARGEST_JUMP = 10.0


def advantages(
    reward: jax.Array,
    value: jax.Array,
    next_value: jax.Array,
    *,
    terminated: jax.Array,
    ended: jax.Array,
    valid: jax.Array,
    discount: jax.Array,
    gae_lambda: ArrayLike,
) -> jax.Array:
    """Generalised advantages of each head: [time, env, heads]. The flags are [time, env].

        δ_t = r_t + γ (1 − terminated_t) V(s'_t) − V(s_t)
        A_t = δ_t + γ λ (1 − ended_t) A_t+1

    `next_value` is that of the true successor, so a time limit bootstraps. A step that is not
    `valid` has no advantage, and passes none back.
    """
    chex.assert_equal_shape([reward, value, next_value])
    chex.assert_shape([terminated, ended, valid], reward.shape[:2])
    chex.assert_shape(discount, reward.shape[2:])
    delta = reward + discount * jnp.where(terminated[..., None], 0, next_value) - value
    delta = jnp.where(valid[..., None], delta, 0)
    trace = jnp.where((valid & ~ended)[..., None], discount * gae_lambda, 0).astype(delta.dtype)

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        delta, trace = step
        advantage = delta + trace * later
        return advantage, advantage

    last = varying(jnp.zeros_like(delta[0]), delta, trace)
    return jax.lax.scan(back, last, (delta, trace), reverse=True)[1]


class ReturnScale(NamedTuple):
    """Each head's typical discounted return, over the rollouts that paid it anything."""

    size: jax.Array
    rollouts: jax.Array

    @classmethod
    def empty(cls, heads: int) -> Self:
        return cls(jnp.ones(heads, jnp.float32), jnp.zeros(heads, jnp.float32))

    def add(self, returns: jax.Array, valid: jax.Array) -> "ReturnScale":
        """Include a rollout's `returns`, [rows, heads]."""
        size = jnp.sqrt(masked_mean(returns**2, valid))
        size = jnp.where(self.rollouts > 0, jnp.minimum(size, _LARGEST_JUMP * self.size), size)
        rollouts = self.rollouts + (size > 0)
        rate = jnp.where(size > 0, jnp.maximum(1 / jnp.maximum(rollouts, 1), _FORGETTING), 0)
        return ReturnScale((1 - rate) * self.size + rate * size, rollouts)


def standardized(values: jax.Array, valid: jax.Array) -> jax.Array:
    """`values` with mean 0 and deviation 1 where `valid`. Zeros if they differ only by rounding."""
    flat, mask = values.ravel(), valid.ravel()
    mean = masked_mean(flat, mask)
    std = jnp.sqrt(masked_mean((flat - mean) ** 2, mask))
    varies = std > 1e-4 * jnp.abs(mean) + 1e-18
    return jnp.where(valid & varies, (values - mean) / jnp.where(varies, std, 1), 0)
