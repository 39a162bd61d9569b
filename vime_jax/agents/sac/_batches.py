"""From the replay buffer to what each learner is trained on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax._arrays import masked_mean
from vime_jax._random import weighted_choice
from vime_jax.agents._view import View
from vime_jax.agents.sac import _scales
from vime_jax.agents.sac._config import Config
from vime_jax.agents.sac._curiosity import Curiosity
from vime_jax.agents.sac._first_reward import with_path
from vime_jax.agents.sac._focus import Focus
from vime_jax.agents.sac._learner import Batch
from vime_jax.agents.sac._replay import Replay
from vime_jax.agents.sac._rewards import learner_rewards
from vime_jax.agents.sac._state import State, Step
from vime_jax.agents.sac._windows import n_step_targets, steps_followed


class Drawn(NamedTuple):
    """A `Batch` for each learner along the first axis, and the state with what they showed."""

    batches: Batch
    state: State
    metrics: dict[str, jax.Array]


class Batches(NamedTuple):
    """`split` spreads a batch over the devices."""

    config: Config
    view: View
    replay: Replay
    curiosity: Curiosity | None
    focus: Focus | None
    split: Callable[[Any], Any]
    has_soft_q: bool

    @property
    def is_soft_q(self) -> jax.Array | None:
        """Which learners take their policy from their critics, if one does."""
        return jnp.array([False, True]) if self.has_soft_q else None

    def draw(self, keys: jax.Array, state: State) -> Drawn:
        """Takes two keys. The last learner is the one that is paid the bonus."""
        sample_key, score_key = keys
        learners = len(state.learners.params.log_temperature)
        windows = [self.split(self.replay.sample(sample_key, state.buffer))] * learners
        buffer, bonus, metrics = state.buffer, None, {}
        if self.focus:
            starts = self.focus.choose(jax.random.fold_in(sample_key, 1), buffer)
            windows[-1] = self.split(self.replay.read(buffer, starts))
        if self.has_soft_q and self.config.replay_first_reward:
            path_key = jax.random.fold_in(sample_key, 2)
            windows[0] = self.split(with_path(path_key, self.replay, state, windows[0]))
        # A window would step over the untried actions that a soft maximum finds on its way.
        explorer_n_step = 1 if self.has_soft_q else self.config.explorer_n_step
        if learners == 2 and explorer_n_step:
            is_near = jnp.arange(self.config.n_step) < explorer_n_step
            windows[-1] = windows[-1]._replace(valid=windows[-1].valid & is_near)
        if self.curiosity:
            paid = windows[-1]
            bonus = paid.stored_bonus
            if bonus is None:
                followed = steps_followed(paid, _is_own(paid, learners == 2))
                bonus = self._window_bonus(self.curiosity, score_key, state, paid, followed)
            metrics["bonus"] = masked_mean(bonus[:, 0], paid.valid[:, 0])
            if self.focus:
                buffer = self.focus.record(buffer, starts, bonus[:, 0])

        def targets(steps: Step, index: jax.Array, log_temperature: jax.Array) -> Any:
            reward = learner_rewards(self.config, state.reward_moments, steps.reward, bonus)[index]
            is_own, temperature = _is_own(steps, index == 1), jnp.exp(log_temperature)
            return n_step_targets(steps, reward, temperature, self._discount(index == 1), is_own)

        steps = jax.tree.map(lambda *leaves: jnp.stack(leaves), *windows)
        first = jax.tree.map(lambda leaf: leaf[:, :, 0], steps)
        reward, next_obs, discount = jax.vmap(targets)(
            steps, jnp.arange(learners), state.learners.params.log_temperature
        )
        obs, next_obs = (self.replay.observations(buffer, o) for o in (first.obs, next_obs))
        explorer_next_obs = jax.tree.map(lambda leaf: leaf[-1], next_obs)
        batches = Batch(
            features=self.view.features(state.obs_moments, obs, first.valid.shape),
            action=first.action,
            reward=reward,
            next_features=self.view.features(state.obs_moments, next_obs, first.valid.shape),
            discount=discount,
            valid=first.valid,
            is_soft_q=self.is_soft_q,
            next_optimism=self.optimism(score_key, state, explorer_next_obs),
        )
        uniform = jax.tree.map(lambda leaf: leaf[0], (obs, first.valid))
        state = _scales.check(self.config, self.view, state._replace(buffer=buffer), *uniform)
        return Drawn(batches, state, metrics)

    def optimism(self, key: jax.Array, state: State, obs: Any) -> jax.Array | None:
        """What each learner hopes to earn from each action's gain: [learners, rows, actions]."""
        if not (self.curiosity and self.curiosity.anticipates):
            return None
        gains = self.curiosity.expected_gains(key, state, obs)
        # A little-known action leads to little-known places, so its gain is expected to go on.
        gains *= jnp.minimum(gains**2, 1 / (1 - self._discount(True)))
        return learner_rewards(self.config, state.reward_moments, jnp.zeros_like(gains), gains)

    def _discount(self, is_explorer: jax.Array | bool) -> jax.Array:
        discount = jnp.asarray(self.config.discount, jnp.float32)
        power = jnp.asarray(self.config.explorer_discount_power, jnp.float32)
        return jnp.where(is_explorer, discount**power, discount)

    def _window_bonus(
        self,
        curiosity: Curiosity,
        key: jax.Array,
        state: State,
        steps: Step,
        followed: jax.Array,
    ) -> jax.Array:
        """The bonus of each step, [batch, n], or of one that stands for them all, [batch, 1]."""
        if self.config.window_bonus == "first":
            steps = jax.tree.map(lambda leaf: leaf[:, 0], steps)
        elif self.config.window_bonus == "sampled":
            # Drawn in proportion to its discount, the step leaves the target's mean exact.
            discount = self._discount(self.config.explorer)
            weights = discount ** jnp.arange(followed.shape[1], dtype=jnp.float32)
            offsets = weighted_choice(jax.random.fold_in(key, 1), followed * weights)
            steps = jax.tree.map(lambda leaf: leaf[jnp.arange(len(leaf)), offsets], steps)
        steps = steps._replace(
            obs=self.replay.observations(state.buffer, steps.obs),
            next_obs=self.replay.observations(state.buffer, steps.next_obs),
        )
        return curiosity.score(key, state, steps).reshape(len(followed), -1)


def _is_own(steps: Step, is_explorer: jax.Array | bool) -> jax.Array:
    """Whether a learner's own policy chose the actions that follow each window's first."""
    is_own = steps.exploring[:, 0] == is_explorer
    return is_own if steps.warming_up is None else is_own & ~steps.warming_up[:, 0]
