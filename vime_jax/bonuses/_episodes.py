"""Keeping an episodic bonus's memory for a batch of environments."""

from typing import Any

import jax
import jax.numpy as jnp

from vime_jax._arrays import cast_like, select, strongly_typed, without_junk
from vime_jax.bonuses._interface import Bonus, Transition, checked_scores


def start_episodes(bonus: Bonus, state: Any, num_envs: int) -> Any:
    """A blank memory for each environment, or None if `bonus` is not episodic."""
    if (episodic := getattr(bonus, "episodic", None)) is None:
        return None
    memory = jax.vmap(lambda: episodic.start(state), axis_size=num_envs)()
    return strongly_typed(memory)


def step_episodes(
    bonus: Bonus,
    key: jax.Array,
    state: Any,
    memory: Any,
    transitions: Transition,
    *,
    ended: jax.Array,
    mask: jax.Array | None = None,
) -> tuple[Any, jax.Array]:
    """The memories after one vector step, and the factor by which to multiply each score.

    For a bonus that is not episodic the factors are 1, so an agent need not tell the two apart.

    Args:
        bonus: Any `Bonus`.
        key: For its noise.
        state: Its state, which stays as it is.
        memory: From `start_episodes`, or the last call.
        transitions: One for each environment.
        ended: Where the episode is over. Those memories start again.
        mask: Where false, the factor is 0 and the transition is not remembered.
    """
    ended = jnp.asarray(ended, bool)
    mask = jnp.ones_like(ended) if mask is None else jnp.asarray(mask, bool)
    if (episodic := getattr(bonus, "episodic", None)) is None:
        return None, mask.astype(jnp.float32)
    keys, clean = jax.random.split(key, len(ended)), without_junk(transitions)
    stepped, factor = jax.vmap(episodic.step, (0, None, 0, 0))(keys, state, memory, clean)
    factor = checked_scores("episodic factor", factor, ended.shape)
    memory = select(mask, cast_like(stepped, memory), memory)
    blank = start_episodes(bonus, state, len(ended))
    return select(ended, blank, memory), jnp.where(mask, factor, 0)
