"""The mountain car, rewarded only at the goal."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class CarState(environment.EnvState):
    position: jax.Array
    velocity: jax.Array


@struct.dataclass
class CarParams(environment.EnvParams):
    power: float = 0.001
    gravity: float = 0.0025
    max_speed: float = 0.07
    min_position: float = -1.2
    max_position: float = 0.6
    goal_position: float = 0.5
    max_steps_in_episode: int = 500


class SparseMountainCar(environment.Environment):
    """Rock a weak car out of a valley. Reaching the goal pays 1 and ends the episode.

    Observes position and velocity; the action is a force in ±1.
    """

    name = "SparseMountainCar-v0"
    num_actions = 1
    feature_names = ("position", "velocity")

    @property
    def default_params(self) -> CarParams:
        return CarParams()

    def reset_env(self, key: jax.Array, params: CarParams) -> tuple[jax.Array, CarState]:
        position = jax.random.uniform(key, minval=-0.6, maxval=-0.4)
        state = CarState(time=0, position=position, velocity=jnp.zeros_like(position))
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: CarState, action: jax.Array, params: CarParams
    ) -> tuple[Any, ...]:
        force = jnp.clip(jnp.reshape(action, ()), -1, 1)
        pull = params.power * force - params.gravity * jnp.cos(3 * state.position)
        velocity = jnp.clip(state.velocity + pull, -params.max_speed, params.max_speed)
        position = jnp.clip(state.position + velocity, params.min_position, params.max_position)
        velocity = jnp.where(position <= params.min_position, jnp.maximum(velocity, 0), velocity)
        state = CarState(time=state.time + 1, position=position, velocity=velocity)
        arrived = self.is_terminated(state, params)
        return self.get_obs(state), state, arrived.astype(jnp.float32), arrived, {}

    def is_terminated(self, state: CarState, params: CarParams) -> jax.Array:
        return state.position >= params.goal_position

    def get_obs(self, state: CarState, params: Any = None, key: Any = None) -> jax.Array:
        return jnp.stack([state.position, state.velocity])

    def action_space(self, params: CarParams | None = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (1,))

    def observation_space(self, params: CarParams) -> spaces.Box:
        low = jnp.array([params.min_position, -params.max_speed])
        return spaces.Box(low, jnp.array([params.max_position, params.max_speed]), (2,))
