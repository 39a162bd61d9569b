"""xminigrid's MiniGrid tasks as gymnax environments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import environment, spaces

from vime_jax._settings import number, unknown
from vime_jax.envs._adapter import GridWorld, Library, WorldState, import_extra

_TASKS = """
    DoorKey-5x5 DoorKey-6x6 DoorKey-8x8 DoorKey-16x16 Unlock UnlockPickUp BlockedUnlockPickUp
    LockedRoom FourRooms Playground Empty-5x5 Empty-6x6 Empty-8x8 Empty-16x16 EmptyRandom-5x5
    EmptyRandom-6x6 EmptyRandom-8x8 EmptyRandom-16x16 MemoryS8 MemoryS16 MemoryS32 MemoryS64
    MemoryS128
""".split()  # noqa: SIM905
_SIZES = ("height", "width", "view_size", "max_steps")


class MiniGrid(GridWorld):
    """Observes the library's "view", and in "pocket" the tile and colour of what is carried.

    `sizes` replace the task's height, width, view_size or max_steps.
    """

    def __init__(self, name: str, **sizes: int) -> None:
        xminigrid = import_extra("xminigrid", "minigrid", name)
        for size in sizes.keys() - set(_SIZES):
            raise unknown(f"argument of {name}", size, _SIZES)
        checked = {size: number(size, value, int, at_least=1) for size, value in sizes.items()}
        self._name, constants = name, xminigrid.core.constants
        self._task, self._params = xminigrid.make(name, **checked)
        self._shape = (self._params.height, self._params.width)
        self._actions = self._task.num_actions(self._params)
        self._highest = np.array([constants.NUM_TILES - 1, constants.NUM_COLORS - 1], np.uint8)

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self._params.max_steps)

    def observation_space(self, params: Any = None) -> spaces.Dict:
        shapes = {"pocket": (2,), "view": self._task.observation_shape(self._params)}
        return spaces.Dict(
            {name: spaces.Box(0, self._highest, shape, jnp.uint8) for name, shape in shapes.items()}
        )

    def picture(self, state: WorldState) -> np.ndarray:
        return np.asarray(self._task.render(self._params, state.world), np.uint8)

    def _start(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        world = self._task.reset(self._params, key)
        return _observe(world), world

    def _advance(self, key: jax.Array, world: Any, action: Any, params: Any) -> tuple[Any, ...]:
        # The reward falls with the share of the time limit that has gone, so it needs ours.
        limited = self._params.replace(max_steps=params.max_steps_in_episode)
        world = self._task.step(limited, world, action)
        return _observe(world), world, world.reward, world.discount == 0, {}

    def _position(self, world: Any) -> jax.Array:
        return world.state.agent.position


def _observe(world: Any) -> dict[str, jax.Array]:
    return {"pocket": world.state.agent.pocket, "view": world.observation}


LIBRARY = Library("xminigrid", "minigrid", [f"MiniGrid-{task}" for task in _TASKS], MiniGrid)
