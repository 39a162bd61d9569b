"""Cart-pole swing-up, rewarded only while the pole is nearly upright."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class CartPoleState(environment.EnvState):
    position: jax.Array
    velocity: jax.Array
    angle: jax.Array
    angular_velocity: jax.Array


@struct.dataclass
class CartPoleParams(environment.EnvParams):
    cart_mass: float = 1.0
    pole_mass: float = 0.1
    half_length: float = 0.5
    gravity: float = 9.8
    max_force: float = 10.0
    dt: float = 0.02
    start_noise: float = 0.05
    min_cosine: float = 0.8
    max_position: float = 3.0
    max_steps_in_episode: int = 500


class SparseCartPoleSwingup(environment.Environment):
    """Swing a hanging pole up. Each step with cos θ > 0.8 pays 1; leaving the track ends it.

    Observes x, ẋ, cos θ, sin θ and θ̇, with θ = 0 upright; the action is a force in ±10.
    """

    name = "SparseCartPoleSwingup-v0"
    num_actions = 1
    feature_names = ("position", "velocity", "cos θ", "sin θ", "angular velocity")

    @property
    def default_params(self) -> CartPoleParams:
        return CartPoleParams()

    def reset_env(self, key: jax.Array, params: CartPoleParams) -> tuple[jax.Array, CartPoleState]:
        noise = params.start_noise * jax.random.normal(key, (4,))
        state = CartPoleState(0, noise[0], noise[1], jnp.pi + noise[2], noise[3])
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: CartPoleState, action: jax.Array, params: CartPoleParams
    ) -> tuple[Any, ...]:
        force = jnp.clip(jnp.reshape(action, ()), -params.max_force, params.max_force)
        sin, cos = jnp.sin(state.angle), jnp.cos(state.angle)
        mass = params.cart_mass + params.pole_mass
        moment = params.pole_mass * params.half_length
        push = (force + moment * state.angular_velocity**2 * sin) / mass
        inertia = params.half_length * (4 / 3 - params.pole_mass * cos**2 / mass)
        angular_acceleration = (params.gravity * sin - cos * push) / inertia
        acceleration = push - moment * angular_acceleration * cos / mass

        # Semi-implicit Euler: the explicit method would pump energy into the pole for free.
        velocity = state.velocity + params.dt * acceleration
        angular_velocity = state.angular_velocity + params.dt * angular_acceleration
        state = CartPoleState(
            time=state.time + 1,
            position=state.position + params.dt * velocity,
            velocity=velocity,
            angle=state.angle + params.dt * angular_velocity,
            angular_velocity=angular_velocity,
        )
        reward = (jnp.cos(state.angle) > params.min_cosine).astype(jnp.float32)
        return self.get_obs(state), state, reward, self.is_terminated(state, params), {}

    def is_terminated(self, state: CartPoleState, params: CartPoleParams) -> jax.Array:
        return jnp.abs(state.position) > params.max_position

    def get_obs(self, state: CartPoleState, params: Any = None, key: Any = None) -> jax.Array:
        pole = (jnp.cos(state.angle), jnp.sin(state.angle), state.angular_velocity)
        return jnp.stack([state.position, state.velocity, *pole])

    def action_space(self, params: CartPoleParams | None = None) -> spaces.Box:
        max_force = (params or self.default_params).max_force
        return spaces.Box(-max_force, max_force, (1,))

    def observation_space(self, params: CartPoleParams) -> spaces.Box:
        high = jnp.array([jnp.inf, jnp.inf, 1, 1, jnp.inf])
        return spaces.Box(-high, high, (5,))
