"""VIME's channel weights for the comparators, which judge a channel by how slowly it moves."""

import dataclasses

import jax
import jax.numpy as jnp

from vime_jax import _outliers
from vime_jax._moments import Moments
from vime_jax.bonuses import _signal
from vime_jax.bonuses._features import Rows
from vime_jax.bonuses._interface import Transition
from vime_jax.bonuses._learning import Learning
from vime_jax.bonuses._state import ExtendedState, State


@dataclasses.dataclass(frozen=True, eq=False)
class SlowLearning(Learning):
    """The state's extension is the moments of next_obs − obs."""

    def init(self, key: jax.Array, example: Transition) -> State:
        state = super().init(key, example)
        changes = Moments.empty(len(state.target_moments.mean))
        return ExtendedState(*state, changes)  # type: ignore[call-arg]

    def _remember(self, state: State, rows: Rows, is_outlier: jax.Array) -> State:
        state = super()._remember(state, rows, is_outlier)
        if not isinstance(state, ExtendedState):
            return state
        change = rows.targets if self.predict_change else rows.targets - rows.obs
        change = _outliers.tame(state.extension, change, is_outlier)
        return state._replace(extension=state.extension.add(change, rows.valid))

    def _deflate(self, key: jax.Array, state: State, rows: Rows) -> tuple[State, jax.Array]:
        state, found = super()._deflate(key, state, rows)
        if not isinstance(state, ExtendedState):
            return state, found
        # The changes held the same outlier, so they start again.
        changes = state.extension._replace(seen=jnp.where(found, 0, state.extension.seen))
        return state._replace(extension=changes), found

    def standardize(
        self, state: State, inputs: jax.Array, targets: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        inputs, targets = super().standardize(state, inputs, targets)
        if not isinstance(state, ExtendedState):
            return inputs, targets
        changes, channels = state.extension, targets.shape[1]
        change = (changes.variance + changes.mean**2) / state.input_moments.std[:channels] ** 2
        nats = _signal.predictable_nats(change, change)
        weights = jnp.where(nats.any(), _signal.channel_weights(nats), 1)
        weights /= weights.max()
        input_weights = jnp.pad(weights, (0, inputs.shape[1] - channels), constant_values=1)
        return inputs * input_weights, targets * weights
