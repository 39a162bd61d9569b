"""Wrappers that set exploration apart: one hides the reward, and one counts the cells reached."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.wrappers.purerl import GymnaxWrapper

from vime_jax._arrays import as_rows, usable
from vime_jax._random import hash_row
from vime_jax._stepping import full_step

# By how many features make up the grid.
_BINS = {1: 32, 2: 32, 3: 16, 4: 8}
_HASHED_CELLS = 2**14
# gymnax bounds some features by the largest float.
_WIDEST_BOUND = 1e6


class WithoutReward(GymnaxWrapper):
    """Pays 0. Episodes end as before."""

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        obs, state, reward, *rest = full_step(self._env, key, state, action, params)
        return obs, state, jnp.zeros_like(reward), *rest


class Covering(NamedTuple):
    """`reached` marks each cell that a step has ended in, over all of an environment's episodes."""

    task: Any
    reached: jax.Array

    def with_task_of(self, fresh: "Covering") -> "Covering":
        return self._replace(task=fresh.task)


class WithCoverage(GymnaxWrapper):
    """Its state is a `Covering`. `params` give the bounds of the observations."""

    def __init__(self, env: Any, params: Any) -> None:
        super().__init__(env)
        self._cell, self._count = _cells(env, params)

    def reset(self, key: jax.Array, params: Any = None) -> tuple[Any, Covering]:
        obs, state = self._env.reset(key, params)
        return obs, Covering(state, jnp.zeros(self._count, bool))

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        obs, task, *outcome, info = full_step(self._env, key, state.task, action, params)
        arrival = obs if info["final_observation"] is None else info["final_observation"]
        cell = jnp.where(usable(as_rows(arrival, ())), self._cell(arrival), self._count)
        reached = state.reached.at[cell].set(True, mode="drop", wrap_negative_indices=False)
        return obs, Covering(task, reached), *outcome, info


def cells_reached(state: Any) -> jax.Array:
    """By any of the environments that an agent's `state` holds."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, Covering))
    marks = [node.reached for node in nodes if isinstance(node, Covering)]
    if not marks:
        raise ValueError("coverage needs an agent that keeps its environments' states in its own")
    rows = jnp.concatenate([each.reshape(-1, each.shape[-1]) for each in marks])
    return rows.any(axis=0).sum(dtype=jnp.int32)


def _cells(env: Any, params: Any) -> tuple[Callable[[Any], jax.Array], int]:
    """A function from an observation to its cell's number, and how many cells there are."""
    if hasattr(env, "num_cells"):
        return env.cell, env.num_cells
    leaves = jax.tree.leaves(jax.eval_shape(lambda: env.reset(jax.random.key(0), params)[0]))
    if not any(jnp.issubdtype(leaf.dtype, jnp.floating) for leaf in leaves):
        return _hashed_cell, _HASHED_CELLS
    count = min(sum(leaf.size for leaf in leaves), max(_BINS))
    bins, (low, high) = _BINS[count], _bounds(env, params, count)
    is_bounded = (low < high) & (np.maximum(-low, high) < _WIDEST_BOUND)
    low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)

    def cell(obs: Any) -> jax.Array:
        features = as_rows(obs, ())[:count]
        squashed = jnp.where(is_bounded, features, features / (1 + jnp.abs(features)))
        index = jnp.floor(bins * (squashed - low) / (high - low)).astype(jnp.int32)
        return jnp.ravel_multi_index(tuple(index), (bins,) * count, mode="clip")

    return cell, bins**count


def _hashed_cell(obs: Any) -> jax.Array:
    return (hash_row(as_rows(obs, ())) % _HASHED_CELLS).astype(jnp.int32)


def _bounds(env: Any, params: Any, count: int) -> list[np.ndarray]:
    """Of the first `count` features. They are infinite, unless the task declares a `Box`."""
    try:
        with jax.ensure_compile_time_eval():
            space = env.observation_space(params)
        return [np.broadcast_to(b, space.shape).ravel()[:count] for b in (space.low, space.high)]
    except (AttributeError, NotImplementedError):
        return [np.full(count, -np.inf), np.full(count, np.inf)]
