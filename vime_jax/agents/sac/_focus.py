"""Choosing the windows that the explorer replays: the newest, and those with the most to teach."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from vime_jax._random import below, weighted_choice
from vime_jax.agents.sac._config import Config
from vime_jax.agents.sac._replay import Replay, Slots

# Each draw weighs this many uniform candidates, which bounds how often one step can be replayed.
_CANDIDATES = 16
_RECENT_ITERATIONS = 16
_SOFT_Q_RECENT_SHARE = 0.4
_SMALLEST_PRIORITY = 1e-12


class Focus(NamedTuple):
    """With `prioritize`, the buffer's "priorities" hold the log of each step's bonus."""

    config: Config
    replay: Replay
    recent_share: Any
    prioritize: bool

    @classmethod
    def if_needed(
        cls, config: Config, replay: Replay, has_soft_q: bool, anticipates: bool
    ) -> Self | None:
        """None, if the explorer can share the exploiter's uniform batch."""
        share, prioritize = config.recent_share, config.prioritize
        if share is None:
            share = _SOFT_Q_RECENT_SHARE if has_soft_q and not anticipates else 0.0
        if prioritize is None:
            prioritize = has_soft_q
        is_needed = prioritize or isinstance(share, jax.core.Tracer) or share > 0
        return cls(config, replay, share, prioritize) if is_needed else None

    def attach(self, buffer: dict[str, Any]) -> dict[str, Any]:
        if not self.prioritize:
            return buffer
        return buffer | {"priorities": jnp.zeros(self.replay.shape, jnp.float32)}

    def choose(self, key: jax.Array, buffer: dict[str, Any]) -> Slots:
        """The first step of each of a batch of windows."""
        config, replay = self.config, self.replay
        env_key, age_key, pick_key, recent_env_key, recent_age_key = jax.random.split(key, 5)
        num_envs, held, size = replay.shape[0], replay.windows_held(buffer), config.batch_size

        shape = (size, _CANDIDATES if self.prioritize else 1)
        envs = below(env_key, shape, num_envs)
        ages = below(age_key, shape, held)
        picks = jnp.zeros(size, jnp.int32)
        if self.prioritize:
            priorities = buffer["priorities"][envs, replay.start(buffer, ages)]
            relative = priorities - priorities.max(axis=1, keepdims=True)
            picks = weighted_choice(pick_key, jnp.exp(config.priority_exponent * relative))
        envs, ages = envs[jnp.arange(size), picks], ages[jnp.arange(size), picks]

        # The explorer drives the odd environments, or takes turns in a single one.
        pair = below(recent_env_key, (size,), max(num_envs // 2, 1))
        recent_envs = jnp.minimum(2 * pair + 1, num_envs - 1)
        span = jnp.minimum(held, _RECENT_ITERATIONS)
        recent_ages = below(recent_age_key, (size,), span)
        is_recent = jnp.arange(size) < self.recent_share * size
        ages = jnp.where(is_recent, recent_ages, ages)
        return Slots(jnp.where(is_recent, recent_envs, envs), replay.start(buffer, ages))

    def record(self, buffer: dict[str, Any], slots: Slots, bonus: jax.Array) -> dict[str, Any]:
        """`buffer`, with `bonus` as the priority of the steps in `slots`."""
        if not self.prioritize:
            return buffer
        priority = jnp.log(jnp.fmax(jnp.asarray(bonus, jnp.float32), _SMALLEST_PRIORITY))
        # A slot may be named twice. Which write of a `set` wins would differ from run to run.
        cleared = buffer["priorities"].at[slots.env, slots.time].set(-jnp.inf)
        return buffer | {"priorities": cleared.at[slots.env, slots.time].max(priority)}
