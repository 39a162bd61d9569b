"""NovelD: a bonus for crossing from the known into the new, once an episode."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vime_jax._random import hash_row
from vime_jax.bonuses._comparators import Distillation
from vime_jax.bonuses._config import NovelDConfig
from vime_jax.bonuses._features import Rows
from vime_jax.bonuses._interface import Bonus, Episodic, Transition
from vime_jax.bonuses._learning import Learning, configure
from vime_jax.bonuses._slow import SlowLearning
from vime_jax.bonuses._state import State


def noveld(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """max(n(next_obs) − α n(obs), 0) on an episode's first visit to `next_obs` (Zhang et al. 2021).

    n is the raw score of `rnd`. Being the first visit is the bonus's `episodic` factor. Visits are
    hashed by cell, and a cell is forgotten when a later one takes its slot.

    The arguments are those of `vime`, with the `noveld.*` settings.
    """
    config = configure(NovelDConfig, settings, optimizer)
    kind = _SlowFrontier if config.slow_features else _Frontier
    learning = kind.build(Distillation(config), config, num_actions, optimizer)

    def start(state: State) -> tuple[jax.Array, jax.Array]:
        # The cells keep their size for the episode, or a state's hash would drift with the scale.
        std = state.target_moments.std if config.standardize else 1
        widths = jnp.full_like(state.target_moments.mean, config.cell_width) * std
        return jnp.zeros(config.table_size, jnp.uint32), widths

    def step(
        key: jax.Array, state: State, memory: Any, transition: Transition
    ) -> tuple[Any, jax.Array]:
        table, widths = memory
        (next_obs,) = learning.next_obs(state, transition)
        name = hash_row(jnp.round(next_obs / widths))
        slot, mark = name % config.table_size, name | 1
        return (table.at[slot].set(mark), widths), (table[slot] != mark).astype(jnp.float32)

    return learning.as_bonus().with_episodic(Episodic(start, step))


@dataclasses.dataclass(frozen=True, eq=False)
class _Frontier(Learning):
    """The scale stays that of the novelty itself, since most differences are clipped to 0."""

    config: NovelDConfig

    def next_obs(self, state: State, transitions: Transition) -> jax.Array:
        return self.rows(state, transitions, None).targets

    def _ratio(self, state: State, rows: Rows, raw: jax.Array) -> jax.Array:
        obs = rows.inputs[:, : rows.targets.shape[1]]
        # RND draws no noise, so any key will do.
        before = self._raw_score(jax.random.key(0), state, rows.inputs, obs)
        rise = jnp.maximum(raw - jnp.asarray(self.config.alpha, jnp.float32) * before, 0)
        return super()._ratio(state, rows, rise)


class _SlowFrontier(_Frontier, SlowLearning):
    pass
