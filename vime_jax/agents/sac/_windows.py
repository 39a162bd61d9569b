"""From windows of consecutive replayed steps to the rewards and successors of n-step targets."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._arrays import take
from vime_jax.agents.sac._state import Step


def steps_followed(steps: Step, is_own: jax.Array) -> jax.Array:
    """Which steps of each window its target covers: [batch, n].

    A window stops with its episode, and before a step that is not valid. Where the learner's own
    policy did not act it stops after one step, since the rest says nothing of that policy's value.
    """
    window = steps.valid.shape[1]
    stops = steps.ended[:, :-1] | ~steps.valid[:, 1:] | ~is_own[:, None]
    length = jnp.min(jnp.where(stops, jnp.arange(1, window), window), axis=1, initial=window)
    return jnp.arange(window) < length[:, None]


def n_step_targets(
    steps: Step, reward: jax.Array, temperature: ArrayLike, discount: ArrayLike, is_own: jax.Array
) -> tuple[jax.Array, Any, jax.Array]:
    """Each window's discounted reward, the observation to bootstrap from, and its weight.

    Args:
        steps: [batch, n].
        reward: The learner's reward for each step, [batch, n].
        temperature: α, which pays for the entropy of each step but the first, as soft Q does.
        discount: γ.
        is_own: Whether the learner's policy collected the window, [batch].
    """
    followed = steps_followed(steps, is_own)
    offsets = jnp.arange(reward.shape[1])
    powers = jnp.asarray(discount, jnp.float32) ** offsets.astype(jnp.float32)
    paid = reward + jnp.where(offsets > 0, temperature * steps.entropy, 0)
    last = followed.sum(axis=1, dtype=jnp.int32) - 1
    goes_on = (offsets == last[:, None]) & ~steps.terminated
    return (
        jnp.sum(powers * paid, axis=1, where=followed),
        take(steps.next_obs, (jnp.arange(len(last)), last)),
        jnp.sum(jnp.where(goes_on, powers * discount, 0), axis=1),
    )
