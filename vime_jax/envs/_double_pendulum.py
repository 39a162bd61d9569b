"""A double pendulum with a motor at the elbow, rewarded only while its tip is near the top."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class PendulumState(environment.EnvState):
    # The shoulder's angle from hanging, the elbow's from straight, and the speed of each.
    motion: jax.Array


@struct.dataclass
class PendulumParams(environment.EnvParams):
    max_torque: float = 3.0
    gravity: float = 9.8
    max_speed: float = 25.0
    dt: float = 0.05
    start_noise: float = 0.05
    goal_distance: float = 1.0
    max_steps_in_episode: int = 500


class SparseDoublePendulum(environment.Environment):
    """Swing up two hanging links by the elbow. A step with the tip within 1 of the top pays 1.

    The links are uniform rods of 1 m and 1 kg, without friction. Observes the cosines and sines of
    both joint angles, then their speeds; the action is the torque.
    """

    name = "SparseDoublePendulum-v0"
    num_actions = 1
    feature_names = ("cos θ1", "cos θ2", "sin θ1", "sin θ2", "speed of θ1", "speed of θ2")

    @property
    def default_params(self) -> PendulumParams:
        return PendulumParams()

    def reset_env(self, key: jax.Array, params: PendulumParams) -> tuple[jax.Array, PendulumState]:
        state = PendulumState(0, params.start_noise * jax.random.normal(key, (4,)))
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: PendulumState, action: jax.Array, params: PendulumParams
    ) -> tuple[Any, ...]:
        torque = jnp.clip(jnp.reshape(action, ()), -params.max_torque, params.max_torque)
        # Runge-Kutta, since at this step Euler's method would add energy for free.
        slopes = [_derivative(state.motion, torque, params.gravity)]
        for share in (0.5, 0.5, 1.0):
            midway = state.motion + share * params.dt * slopes[-1]
            slopes.append(_derivative(midway, torque, params.gravity))
        motion = state.motion + params.dt / 6 * (slopes[0] + 2 * sum(slopes[1:3]) + slopes[3])
        motion = motion.at[2:].set(jnp.clip(motion[2:], -params.max_speed, params.max_speed))

        links = jnp.cumsum(motion[:2])
        distance = jnp.hypot(jnp.sin(links).sum(), 2 + jnp.cos(links).sum())
        reward = (distance < params.goal_distance).astype(jnp.float32)
        state = PendulumState(state.time + 1, motion)
        return self.get_obs(state), state, reward, self.is_terminated(state, params), {}

    def is_terminated(self, state: PendulumState, params: PendulumParams) -> jax.Array:
        return jnp.zeros((), bool)

    def get_obs(self, state: PendulumState, params: Any = None, key: Any = None) -> jax.Array:
        angles, speeds = jnp.split(state.motion, 2)
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), speeds])

    def action_space(self, params: PendulumParams | None = None) -> spaces.Box:
        max_torque = (params or self.default_params).max_torque
        return spaces.Box(-max_torque, max_torque, (1,))

    def observation_space(self, params: PendulumParams) -> spaces.Box:
        high = jnp.array([1, 1, 1, 1, params.max_speed, params.max_speed])
        return spaces.Box(-high, high, (6,))


def _derivative(motion: jax.Array, torque: jax.Array, gravity: float) -> jax.Array:
    shoulder, elbow, shoulder_speed, elbow_speed = motion
    cos, sin = jnp.cos(elbow), jnp.sin(elbow)
    # The mass matrix is [[whole, shared], [shared, outer]].
    whole, shared, outer = 5 / 3 + cos, 1 / 3 + cos / 2, 1 / 3
    outer_weight = gravity / 2 * jnp.sin(shoulder + elbow)
    at_shoulder = sin * elbow_speed * (shoulder_speed + elbow_speed / 2)
    at_shoulder -= 1.5 * gravity * jnp.sin(shoulder) + outer_weight
    at_elbow = torque - sin / 2 * shoulder_speed**2 - outer_weight
    determinant = whole * outer - shared**2
    return jnp.stack(
        [
            shoulder_speed,
            elbow_speed,
            (outer * at_shoulder - shared * at_elbow) / determinant,
            (whole * at_elbow - shared * at_shoulder) / determinant,
        ]
    )
