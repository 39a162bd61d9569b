"""A batch of gymnax environments that yields true successors and survives NaN."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax._arrays import (
    as_rows,
    cast_like,
    select,
    strongly_typed,
    usable,
    varying,
    when,
    where_measured,
)
from vime_jax._random import as_ordinary, light_key, ordinary_keys
from vime_jax._stepping import full_step
from vime_jax._successors import is_foreign
from vime_jax.agents import _params
from vime_jax.agents._policy import initial_memory, step_policy

# An evaluation gives up on an episode at its time limit, held within these steps.
_PATIENCE = (100_000, 1_000_000)


class EnvBatch(NamedTuple):
    """Environments in mid-episode, with the task reward that each has collected in it.

    `is_final_foreign` says that one has given a final observation in other units than its own, or
    gives none.
    """

    obs: Any
    state: Any
    episode_return: jax.Array
    is_final_foreign: jax.Array


class Outcome(NamedTuple):
    """What one vector step brought.

    Attributes:
        next_obs: The true successor, also when the episode ended. If the final observation is
            foreign, the one before it is the nearest that is known.
        reward: The task reward, or 0 where not `valid`.
        terminated: The task ended. Reaching the time limit does not set this.
        ended: The episode is over, for any reason.
        episode_return: The episode's task reward, this step included.
        valid: The observations, the action and the reward are finite.
    """

    next_obs: Any
    reward: jax.Array
    terminated: jax.Array
    ended: jax.Array
    episode_return: jax.Array
    valid: jax.Array


def reset(key: jax.Array, env: Any, params: Any, count: int) -> EnvBatch:
    """Start `count` episodes."""
    params, axes = _params.spread(env, params, count)
    started = jax.vmap(env.reset, (0, axes))(jax.random.split(key, count), params)
    obs, state = strongly_typed(started)
    return EnvBatch(obs, state, jnp.zeros(count, jnp.float32), jnp.zeros(count, bool))


def step(
    key: jax.Array, env: Any, params: Any, batch: EnvBatch, action: jax.Array
) -> tuple[EnvBatch, Outcome]:
    """Step every environment. One whose observation is not finite starts a new episode."""
    count = len(action)
    keys = ordinary_keys(light_key(key), (count + 1,))
    dtypes = [leaf.dtype for leaf in jax.tree.leaves(batch.state)]
    if jnp.issubdtype(action.dtype, jnp.floating) and jnp.float64 in dtypes:
        # With x64 on, an action stored in the state must match the type that `reset` gave it.
        action = action.astype(jnp.float64)
    each, axes = _params.spread(env, params, count)
    step_all = jax.vmap(functools.partial(full_step, env), (0, 0, 0, axes))
    obs, state, reward, terminated, truncated, info = step_all(keys[1:], batch.state, action, each)
    obs, state = cast_like((obs, state), (batch.obs, batch.state))
    if reward.size != count:
        raise ValueError(f"step must give one reward, got shape {reward.shape[1:]}")
    reward = reward.reshape(count).astype(jnp.float32)
    terminated, truncated = (flag.reshape(count).astype(bool) for flag in (terminated, truncated))

    done, final_obs = terminated | truncated, info["final_observation"]
    if final_obs is None:
        final_obs, is_final_foreign = batch.obs, jnp.ones_like(batch.is_final_foreign)
    else:
        is_final_foreign = batch.is_final_foreign | is_foreign(final_obs, obs, done)
    final_obs = select(is_final_foreign, batch.obs, cast_like(final_obs, batch.obs))
    next_obs = select(done, final_obs, obs)

    valid = usable(as_rows((_floats(batch.obs), action, reward, _floats(next_obs)), (count,)))
    reward = jnp.where(valid, reward, 0)
    broken = ~usable(as_rows((_floats(obs), jnp.zeros(count)), (count,)))
    ended = done | broken
    episode_return = batch.episode_return + reward

    def mend(stepped: EnvBatch, key: jax.Array) -> EnvBatch:
        fresh = reset(key, env, params, count)._replace(is_final_foreign=stepped.is_final_foreign)
        if hasattr(stepped.state, "with_task_of"):
            # The cells that a run has reached outlive its episodes.
            fresh = fresh._replace(state=stepped.state.with_task_of(fresh.state))
        return select(broken, fresh, stepped)

    stepped = EnvBatch(obs, state, jnp.where(ended, 0, episode_return), is_final_foreign)
    # An integer is always finite, so a reset that would never be needed is not compiled.
    batch = when(broken.any(), mend, stepped, keys[0]) if _floats(obs) else stepped
    return batch, Outcome(next_obs, reward, terminated, ended, episode_return, valid)


def episode_returns(key: jax.Array, env: Any, params: Any, policy: Any, count: int) -> jax.Array:
    """The task reward of `count` fresh episodes under `policy`.

    An episode is NaN if one of its steps was not finite or if it did not end. All are NaN if the
    policy has diverged.
    """

    def advance(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        key, batch, memory, returns, measured, steps, running = carry
        key, step_key = jax.random.split(key)
        act_keys = jax.random.split(jax.random.fold_in(step_key, 1), count)
        memory, action = jax.vmap(step_policy, (None, 0, 0, 0))(policy, memory, batch.obs, act_keys)
        batch, outcome = step(step_key, env, params, batch, action)
        running &= outcome.valid
        returns = jnp.where(running, outcome.episode_return, returns)
        measured |= running & outcome.ended
        running &= ~outcome.ended
        return varying((key, batch, memory, returns, measured, steps + 1, running))

    def is_unfinished(carry: tuple[Any, ...]) -> jax.Array:
        *_, steps, running = carry
        return running.any() & (steps < jnp.clip(time_limit, *_PATIENCE))

    time_limit = jnp.asarray(getattr(params, "max_steps_in_episode", 0), jnp.float32).max()
    key, reset_key = jax.random.split(as_ordinary(key))
    batch = reset(reset_key, env, params, count)
    steps, running = jnp.zeros((), jnp.int32), jnp.full(count, is_sound(policy))
    memory = jax.vmap(lambda _: initial_memory(policy))(running)
    start = (key, batch, memory, batch.episode_return, jnp.zeros(count, bool), steps, running)
    *_, returns, measured, _, _ = jax.lax.while_loop(is_unfinished, advance, varying(start, params))
    return where_measured(measured, returns)


def _floats(obs: Any) -> list[jax.Array]:
    return [leaf for leaf in jax.tree.leaves(obs) if jnp.issubdtype(leaf.dtype, jnp.inexact)]


def is_sound(policy: Any) -> jax.Array:
    """Whether `policy` has not diverged."""
    return jnp.all(jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(policy)]))
