"""Replaying the way to a rare reward, which the explorer may find once and not return to."""

import jax
import jax.numpy as jnp

from vime_jax._arrays import select
from vime_jax._random import below
from vime_jax.agents.sac._replay import Replay, Slots
from vime_jax.agents.sac._state import State, Step

# A reward that came sooner than this many iterations is common enough for uniform replay.
_PATH_STEPS = 64
# The path may have been lucky, so it must not bias the values for ever.
_ITERATIONS_REPLAYED = 4096


def with_path(key: jax.Array, replay: Replay, state: State, windows: Step) -> Step:
    """`windows`, a quarter of them replaced by the steps up to the run's first positive reward."""
    (count, window), (found, env) = windows.valid.shape, state.first_reward
    count //= 4
    elapsed = jnp.minimum(state.iteration - found, _ITERATIONS_REPLAYED).astype(jnp.int32)
    ages = elapsed - (window - 1) + below(key, (count,), _PATH_STEPS)
    is_due = (found > _PATH_STEPS) & (elapsed < _ITERATIONS_REPLAYED)
    is_held = (ages >= 0) & (ages < replay.windows_held(state.buffer))
    starts = Slots(jnp.full(count, env, jnp.int32), replay.start(state.buffer, ages))
    uniform = jax.tree.map(lambda leaf: leaf[:count], windows)
    chosen = select(is_due & is_held, replay.read(state.buffer, starts), uniform)
    return jax.tree.map(lambda new, old: jnp.concatenate([new, old[count:]]), chosen, windows)
