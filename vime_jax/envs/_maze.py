"""A point mass in a walled maze."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces


@struct.dataclass
class MazeState(environment.EnvState):
    position: jax.Array
    velocity: jax.Array


@struct.dataclass
class MazeParams(environment.EnvParams):
    power: float = 0.02
    drag: float = 0.2
    max_steps_in_episode: int = 500


class PointMaze(environment.Environment):
    """A point that starts in the cell S of `plan` and cannot enter a #. A G pays 1 and ends it.

    Observes position and velocity, as (row, column); the action is a force in ±1 along each.
    """

    plan: tuple[str, ...]
    num_actions = 2
    feature_names = ("row", "column", "speed along a column", "speed along a row")

    @property
    def cells(self) -> np.ndarray:
        return np.array([list(row) for row in self.plan])

    @property
    def num_cells(self) -> int:
        return self.cells.size

    def cell(self, obs: jax.Array) -> jax.Array:
        row, column = obs[:2].astype(jnp.int32)
        return row * len(self.plan[0]) + column

    @property
    def default_params(self) -> MazeParams:
        return MazeParams()

    def reset_env(self, key: jax.Array, params: MazeParams) -> tuple[jax.Array, MazeState]:
        corner = np.argwhere(self.cells == "S")[0]
        position = corner + jax.random.uniform(key, (2,), float, 0.4, 0.6)
        state = MazeState(0, position, jnp.zeros_like(position))
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: MazeState, action: jax.Array, params: MazeParams
    ) -> tuple[Any, ...]:
        velocity = (1 - params.drag) * state.velocity + params.power * jnp.clip(action, -1, 1)
        position = state.position
        # One axis at a time, so that the point slides along a wall and cannot cut a corner.
        for axis in np.eye(2, dtype=bool):
            moved = position + axis * velocity
            blocked = self.is_at("#", moved)
            position = jnp.where(blocked, position, moved)
            velocity = jnp.where(blocked & axis, 0, velocity)
        state = MazeState(state.time + 1, position, velocity)
        arrived = self.is_terminated(state, params)
        return self.get_obs(state), state, arrived.astype(jnp.float32), arrived, {}

    def is_terminated(self, state: MazeState, params: MazeParams) -> jax.Array:
        return self.is_at("G", state.position)

    def is_at(self, symbol: str, position: jax.Array) -> jax.Array:
        row, column = position.astype(jnp.int32)
        return jnp.asarray(np.equal(self.cells, symbol))[row, column]

    def get_obs(self, state: MazeState, params: Any = None, key: Any = None) -> jax.Array:
        return jnp.concatenate([state.position, state.velocity])

    def action_space(self, params: MazeParams | None = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.num_actions,))

    def observation_space(self, params: MazeParams) -> spaces.Box:
        speed = params.power / params.drag
        low, high = jnp.array([[0, 0, -speed, -speed], [*self.cells.shape, speed, speed]])
        return spaces.Box(low, high, (4,))


class SparsePointMaze(PointMaze):
    """16 cells of S-shaped corridor, of which only the last pays."""

    name = "SparsePointMaze-v0"
    plan = (
        "#######",
        "#S....#",
        "#####.#",
        "#.....#",
        "#.#####",
        "#....G#",
        "#######",
    )
