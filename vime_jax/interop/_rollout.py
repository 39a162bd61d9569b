"""Transitions from the rollout of an on-policy agent."""

from typing import Any

import jax
import jax.numpy as jnp

from vime_jax._arrays import select, without_wrapping
from vime_jax._successors import is_foreign
from vime_jax.bonuses import Transition


def rollout_transitions(
    obs: Any, action: Any, done: jax.Array, *, last_obs: Any = None, final_obs: Any = None
) -> tuple[Transition, jax.Array]:
    """A [time, env] rollout as transitions, and the mask of those whose successor is known.

    Args:
        obs: The observation in which each action was taken.
        action: The actions, as the environment got them.
        done: Whether each step ended its episode, for any reason. Such a step is masked out,
            since the next observation belongs to a new episode.
        last_obs: The observations after the last step, [env]. Without them it is masked out.
        final_obs: Each step's `info["final_observation"]`. With these nothing is masked out,
            unless they differ from the next observations within an episode. A wrapper has then
            left them in other units, and they are not used.
    """
    obs, action, last_obs, final_obs = without_wrapping((obs, action, last_obs, final_obs))
    done = jnp.asarray(done, bool)
    for name, tree in (("obs", obs), ("action", action), ("final_obs", final_obs)):
        for leaf in jax.tree.leaves(tree):
            if not done.ndim or jnp.shape(leaf)[: done.ndim] != done.shape:
                raise ValueError(
                    f"{name} has shape {jnp.shape(leaf)}, which does not start with {done.shape}, "
                    "the [time, env] shape of done"
                )

    def shift(leaf: jax.Array, last: jax.Array) -> jax.Array:
        if jnp.shape(last) != leaf.shape[1:]:
            raise ValueError(f"last_obs must have shape {leaf.shape[1:]}, got {jnp.shape(last)}")
        return jnp.concatenate([leaf[1:], jnp.asarray(last)[None]])

    if last_obs is None:
        last_obs, done = jax.tree.map(lambda leaf: leaf[-1], obs), done.at[-1].set(True)
    next_obs = jax.tree.map(shift, obs, last_obs)
    if final_obs is None:
        return Transition(obs, action, next_obs), ~done
    is_trusted = ~is_foreign(final_obs, next_obs, done).any()
    return Transition(obs, action, select(is_trusted, final_obs, next_obs)), ~done | is_trusted
