"""A finite MDP as a gymnax environment."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from vime_jax.tabular._mdp import MDP, Successors, check_horizon, prepare
from vime_jax.tabular._sampling import draw


@struct.dataclass
class TabularState(environment.EnvState):
    index: jax.Array


@struct.dataclass
class TabularParams(environment.EnvParams):
    mdp: Any = None


class TabularEnv(environment.Environment):
    """Observes the state, one-hot. No episode terminates; each is truncated."""

    name = "Tabular"

    def __init__(self, mdp: MDP, horizon: int) -> None:
        model = prepare(mdp)
        self._states, self._actions = model.reward.shape
        transition: Any = model.probabilities
        if model.successors is not None:
            transition = Successors(model.successors, model.probabilities)
        reward = jnp.asarray(mdp.reward, model.reward.dtype)
        self._params = TabularParams(check_horizon(horizon), MDP(transition, reward, model.initial))

    @property
    def default_params(self) -> TabularParams:
        return self._params

    @property
    def num_actions(self) -> int:
        return self._actions

    def reset_env(self, key: jax.Array, params: TabularParams) -> tuple[jax.Array, TabularState]:
        state = TabularState(0, draw(key, params.mdp.initial))
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: TabularState, action: jax.Array, params: TabularParams
    ) -> tuple[Any, ...]:
        transition, pair = params.mdp.transition, (state.index, action)
        if isinstance(transition, Successors):
            index = transition.states[pair][draw(key, transition.probabilities[pair])]
        else:
            index = draw(key, transition[pair])
        state = TabularState(state.time + 1, index.astype(jnp.int32))
        return self.get_obs(state), state, params.mdp.reward[pair], jnp.zeros((), bool), {}

    def is_terminated(self, state: TabularState, params: TabularParams) -> jax.Array:
        return jnp.zeros((), bool)

    def get_obs(self, state: TabularState, params: Any = None, key: Any = None) -> jax.Array:
        return jax.nn.one_hot(state.index, self._states, dtype=jnp.float32)

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(self._actions)

    def observation_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(0.0, 1.0, (self._states,))
