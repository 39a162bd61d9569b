"""How the training loop consults a bonus, and when it updates it."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp

from vime_jax._arrays import in_any_run, select, strongly_typed, when
from vime_jax._random import ordinary_keys
from vime_jax.agents._actions import Actions
from vime_jax.agents._metrics import Mean
from vime_jax.agents.sac._state import State, Step
from vime_jax.bonuses import Bonus, Transition, start_episodes, step_episodes
from vime_jax.bonuses._interface import ExpectedGainFn, checked_scores
from vime_jax.bonuses._pool import Pool

_MOST_REWRITTEN = 16


class Curiosity(NamedTuple):
    """A bonus that sees actions as the environment does, every `interval` iterations.

    If it `anticipates`, the actions are discrete and the bonus has an `expected_gain`.
    """

    bonus: Bonus
    actions: Actions
    interval: int
    anticipates: bool

    @property
    def is_episodic(self) -> bool:
        return getattr(self.bonus, "episodic", None) is not None

    def attach(self, key: jax.Array, state: State, example: Step) -> State:
        """`state` with the fields that the bonus needs."""
        transition = self._transitions(example)
        bonus_state = self.bonus.init(key, transition)
        bonus_state = strongly_typed(bonus_state)
        batch = jax.tree.map(lambda leaf: leaf[None], (transition, example.valid))
        metrics = jax.eval_shape(self.bonus.update, key, bonus_state, *batch)[1].metrics
        unseen = None
        if self.interval > 1:
            shape = (self.interval, len(state.exploring))
            unseen = jax.tree.map(lambda leaf: jnp.zeros(shape + leaf.shape, leaf.dtype), example)
        tally = state.tally._replace(bonus=Mean.empty(metrics))
        memory = start_episodes(self.bonus, bonus_state, len(state.exploring))
        return state._replace(
            bonus=bonus_state, unseen_by_bonus=unseen, tally=tally, episodic_memory=memory
        )

    def follow_episodes(
        self, key: jax.Array, state: State, fresh: Step, ended: jax.Array
    ) -> tuple[State, Step]:
        """Give `fresh` its episodic factor. Replay keeps that, since it cannot be scored again."""
        memory, factor = step_episodes(
            self.bonus,
            ordinary_keys(key),
            state.bonus,
            state.episodic_memory,
            self._transitions(fresh),
            ended=ended,
            mask=fresh.valid,
        )
        return state._replace(episodic_memory=memory), fresh._replace(episodic_factor=factor)

    def score(self, key: jax.Array, state: State, steps: Step) -> jax.Array:
        bonus = self.bonus.score(
            ordinary_keys(key), state.bonus, self._transitions(steps), _is_known(state, steps)
        )
        return _in_episode(steps, checked_scores("score", bonus, steps.valid.shape))

    def expected_gains(self, key: jax.Array, state: State, obs: Any) -> jax.Array:
        """The bonus that each action is expected to earn in each of `obs`: [rows, actions]."""
        expected_gain = cast(ExpectedGainFn, self.bonus.expected_gain)
        shape = jax.tree.leaves(obs)[0].shape[:1]

        def gain_of(action: jax.Array) -> jax.Array:
            gain = expected_gain(ordinary_keys(key), state.bonus, obs, jnp.full(shape, action))
            return checked_scores("expected_gain", gain, shape)

        actions = jnp.arange(self.actions.actor_outputs, dtype=jnp.int32)
        return jax.vmap(gain_of, out_axes=1)(actions)

    def observe(self, key: jax.Array, state: State, fresh: Step) -> tuple[State, jax.Array]:
        """Take in one vector step, and update the bonus if it is due. Also gives its bonus."""

        def update(learned: tuple[Any, Mean], key: jax.Array, steps: Step) -> tuple[Any, jax.Array]:
            bonus, info = self.bonus.update(
                ordinary_keys(key), learned[0], self._transitions(steps), _is_known(state, steps)
            )
            return (bonus, learned[1].add(info.metrics)), _in_episode(steps, info.bonus)

        def update_if(learned: Any, is_due: jax.Array, key: jax.Array, steps: Step) -> Any:
            # Under vmap another run may be the one that is due. A pool takes no masked row, so it
            # need not be chosen between, which would copy it.
            after, _ = update(learned, key, steps._replace(valid=steps.valid & is_due))
            return jax.tree.map(
                lambda new, old: new if isinstance(new, Pool) else select(is_due, new, old),
                after,
                learned,
                is_leaf=lambda node: isinstance(node, Pool),
            )

        learned = (state.bonus, state.tally.bonus)
        unseen = state.unseen_by_bonus
        if unseen is None:
            (bonus, metrics), paid = update(learned, key, fresh)
        else:
            paid = self.score(key, state, fresh)
            slot = (state.iteration - 1) % self.interval
            unseen = _written(unseen, slot, fresh)
            is_due = slot == self.interval - 1
            bonus, metrics = when(in_any_run(is_due), update_if, learned, is_due, key, unseen)
        tally = state.tally._replace(bonus=metrics)
        return state._replace(bonus=bonus, unseen_by_bonus=unseen, tally=tally), paid

    def _transitions(self, steps: Step) -> Transition:
        return Transition(steps.obs, self.actions.to_env(steps.action), steps.next_obs)


def _written(steps: Step, slot: jax.Array, fresh: Step) -> Step:
    count = len(steps.valid)
    if count > _MOST_REWRITTEN:
        return jax.tree.map(lambda old, new: old.at[slot].set(new), steps, fresh)
    # Writing in place takes a kernel for each field, and this takes one or two in all.
    return select(jnp.arange(count) != slot, steps, fresh)


def _in_episode(steps: Step, bonus: jax.Array) -> jax.Array:
    return bonus if steps.episodic_factor is None else bonus * steps.episodic_factor


def _is_known(state: State, steps: Step) -> jax.Array:
    """Which steps hold their true successor."""
    return steps.valid & ~(steps.ended & state.envs.is_final_foreign.any())
