"""Craftax and Craftax-Classic as gymnax environments."""

import contextlib
import dataclasses
import functools
import sys
from typing import Any

import jax
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from vime_jax.envs._adapter import GridWorld, Library, WorldState, import_extra

_TASKS = [
    "Craftax-Symbolic-v1",
    "Craftax-Pixels-v1",
    "Craftax-Classic-Symbolic-v1",
    "Craftax-Classic-Pixels-v1",
]
_NEVER = 2**31 - 1
_TILE_PIXELS = 16


@struct.dataclass
class CraftaxParams(environment.EnvParams):
    day_length: int = 300
    always_diamond: bool = False


class Craftax(GridWorld):
    """Death and victory terminate an episode. The info has the library's achievements."""

    def __init__(self, name: str) -> None:
        library = import_extra("craftax.craftax_env", "craftax", name)
        self._name = name
        with contextlib.redirect_stdout(sys.stderr):
            self._task = library.make_craftax_env_from_name(name, auto_reset=False)
        self._shape, self._actions = self._task.static_env_params.map_size, self._task.num_actions

    @property
    def default_params(self) -> CraftaxParams:
        theirs = self._task.default_params
        return CraftaxParams(theirs.max_timesteps, theirs.day_length, theirs.always_diamond)

    def observation_space(self, params: Any = None) -> spaces.Box:
        obs, _ = jax.eval_shape(self.reset, jax.random.key(0))
        return spaces.Box(0.0, 1.0, obs.shape)

    def picture(self, state: WorldState) -> np.ndarray:
        return np.asarray(self._render(state.world)).astype(np.uint8)

    def _start(self, key: jax.Array, params: CraftaxParams) -> tuple[Any, Any]:
        return self._task.reset(key, self._their(params))

    def _advance(self, key: jax.Array, world: Any, action: Any, params: Any) -> tuple[Any, ...]:
        return self._task.step(key, world, action, self._their(params))

    def _position(self, world: Any) -> jax.Array:
        return world.player_position

    def _their(self, params: CraftaxParams) -> Any:
        """Without a time limit, so that the library's one flag means termination."""
        return dataclasses.replace(
            self._task.default_params,
            max_timesteps=_NEVER,
            day_length=params.day_length,
            always_diamond=params.always_diamond,
        )

    @functools.cached_property
    def _render(self) -> Any:
        game = "craftax_classic" if "Classic" in self._name else "craftax"
        renderer = import_extra(f"craftax.{game}.renderer", "craftax", self._name)
        with contextlib.redirect_stdout(sys.stderr):
            return jax.jit(renderer.make_craftax_pixel_renderer(_TILE_PIXELS))


LIBRARY = Library("Craftax", "craftax", _TASKS, Craftax)
