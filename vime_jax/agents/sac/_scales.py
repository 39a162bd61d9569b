"""The running scales of observations and rewards, and what outliers may do to them."""

from typing import Any

import jax
import jax.numpy as jnp

from vime_jax import _outliers
from vime_jax._arrays import select, when
from vime_jax._moments import Moments
from vime_jax.agents._view import View
from vime_jax.agents.sac._config import Config
from vime_jax.agents.sac._rewards import root_mean_square
from vime_jax.agents.sac._state import State, Step

_REWARD_INFLATION = 100.0


def add(view: View, buffer_size: int, state: State, step: Step) -> State:
    """`state`, with a vector step in its scales."""
    valid, obs_moments = step.valid, state.obs_moments
    typical = root_mean_square(state.reward_moments)
    is_outlier = (typical > 0) & (jnp.abs(step.reward) > _outliers.REWARD_OUTLIER * typical)
    is_outlier &= state.reward_moments.seen > 0
    if obs_moments is not None:
        rows = view.numbers(step.obs, valid.shape)
        is_far = _outliers.find(obs_moments, rows) & valid
        obs_moments = obs_moments.add(_outliers.tame(obs_moments, rows, is_far), valid)
        is_outlier |= is_far

    # A reward is the objective, so it counts in full, but only while replay may still hold it.
    overall, recent = (
        moments.add(step.reward[:, None], valid)
        for moments in (state.reward_moments, state.recent_rewards)
    )
    spans_replay, lately = recent.seen >= buffer_size, root_mean_square(recent)
    is_inflated = (lately > 0) & (root_mean_square(overall) > _REWARD_INFLATION * lately)
    return state._replace(
        obs_moments=obs_moments,
        reward_moments=select(spans_replay & is_inflated, recent, overall),
        recent_rewards=select(spans_replay, Moments.empty(1), recent),
        tally=state.tally.add_outliers(is_outlier),
    )


def check(config: Config, view: View, state: State, obs: Any, valid: jax.Array) -> State:
    """`state`, without early outliers in its scale, judging by a replayed batch of `obs`."""
    if state.obs_moments is None:
        return state
    # Replay lags by a window, and at first would show only the starting states.
    is_due = state.iteration > 2 * config.n_step
    obs_moments, found = when(
        is_due & _outliers.is_young(state.obs_moments, len(state.exploring)),
        lambda carry, obs: _outliers.deflate(carry[0], view.numbers(obs, valid.shape), valid),
        (state.obs_moments, jnp.zeros((), bool)),
        obs,
    )
    return state._replace(obs_moments=obs_moments, tally=state.tally.add_outliers(found))
