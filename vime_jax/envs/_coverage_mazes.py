"""Mazes without a reward, to be scored by the cells that an agent reaches."""

from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import spaces

from vime_jax._random import light_key, normal
from vime_jax._settings import unknown
from vime_jax.envs._maze import MazeParams, MazeState, PointMaze

_NOISES = ("none", "room", "switch")
_CHANNELS = 4


class CoverageMaze(PointMaze):
    """A `PointMaze` that may also observe four channels of standard normal noise.

    Args:
        noise: "none" adds no channels. With "room" they are noise in the cells marked N, and with
            "switch" on each step whose third action is positive. Otherwise they are 0.
    """

    def __init__(self, noise: str = "none") -> None:
        super().__init__()
        if noise not in _NOISES:
            raise unknown("noise", str(noise), _NOISES)
        self.noise = noise
        self.num_actions = 3 if noise == "switch" else 2

    def reset_env(self, key: jax.Array, params: MazeParams) -> tuple[jax.Array, MazeState]:
        obs, state = super().reset_env(key, params)
        return self._with_noise(key, obs, False), state

    def step_env(
        self, key: jax.Array, state: MazeState, action: jax.Array, params: MazeParams
    ) -> tuple[Any, ...]:
        obs, state, *outcome = super().step_env(key, state, action[:2], params)
        is_on = action[2] > 0 if self.noise == "switch" else self.is_at("N", state.position)
        return self._with_noise(key, obs, is_on), state, *outcome

    def observation_space(self, params: MazeParams) -> spaces.Box:
        space = super().observation_space(params)
        if self.noise == "none":
            return space
        unbounded = jnp.full(_CHANNELS, jnp.inf)
        low, high = jnp.append(space.low, -unbounded), jnp.append(space.high, unbounded)
        return spaces.Box(low, high, low.shape)

    def _with_noise(self, key: jax.Array, obs: jax.Array, is_on: jax.Array | bool) -> jax.Array:
        if self.noise == "none":
            return obs
        return jnp.append(obs, jnp.where(is_on, normal(light_key(key), (_CHANNELS,)), 0))


class CorridorMaze(CoverageMaze):
    """71 cells of branching corridor. The farthest is 36 cells from the start."""

    name = "CorridorMaze-v0"
    plan = (
        "#############",
        "#S....#.....#",
        "#.#.###.#.###",
        "#.#.#...#...#",
        "#.###.#####.#",
        "#NNN#...#...#",
        "###N###.#####",
        "#.#N....#...#",
        "#.###.###.###",
        "#.....#.#...#",
        "#.#####.###.#",
        "#...........#",
        "#############",
    )


class RoomsMaze(CoverageMaze):
    """Nine rooms joined by narrow doors: 89 cells. The noisy room is a dead end by the start."""

    name = "RoomsMaze-v0"
    plan = (
        "#############",
        "#S..#...#...#",
        "#...#...#...#",
        "#...........#",
        "#.#####.###.#",
        "#NNN#...#...#",
        "#NNN#...#...#",
        "#NNN#...#...#",
        "#####.###.###",
        "#.......#...#",
        "#...#...#...#",
        "#...#...#...#",
        "#############",
    )
