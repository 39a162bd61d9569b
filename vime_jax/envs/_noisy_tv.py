"""A wrapper that adds observation channels which no model can learn."""

from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import environment, spaces

from vime_jax._arrays import as_rows
from vime_jax._random import light_key, normal
from vime_jax._settings import number
from vime_jax._stepping import full_step


class NoisyTV(environment.Environment):
    """`env` with its observation flattened, and `channels` of fresh standard normal noise added.

    The task's states, parameters, rewards and use of keys are unchanged.
    """

    def __init__(self, env: Any, channels: int = 4) -> None:
        self.env = env
        self.channels = number("channels", channels, int, at_least=1)

    @property
    def name(self) -> str:
        return f"{self.env.name} with a noisy TV"

    @property
    def num_actions(self) -> int:
        return self.env.num_actions

    @property
    def default_params(self) -> Any:
        return self.env.default_params

    def reset(self, key: jax.Array, params: Any = None) -> tuple[jax.Array, Any]:
        obs, state = self.env.reset(key, params)
        return self._watch(key, obs), state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        obs, *outcome, info = full_step(self.env, key, state, action, params)
        if (final := info["final_observation"]) is not None:
            final = self._watch(key, final)
        return self._watch(key, obs), *outcome, info | {"final_observation": final}

    def action_space(self, params: Any = None) -> Any:
        return self.env.action_space(self.default_params if params is None else params)

    def observation_space(self, params: Any = None) -> spaces.Box:
        obs = jax.eval_shape(lambda key: self.reset(key, params)[0], jax.random.key(0))
        return spaces.Box(-jnp.inf, jnp.inf, obs.shape)

    def _watch(self, key: jax.Array, obs: Any) -> jax.Array:
        return jnp.concatenate([as_rows(obs, ()), normal(light_key(key), (self.channels,))])
