"""navix's tasks as gymnax environments."""

from typing import Any

import jax
import numpy as np
from gymnax.environments import environment, spaces

from vime_jax._settings import number, unknown
from vime_jax.envs._adapter import GridWorld, Library, WorldState, import_extra

# Later versions of navix have more, which are found by their prefix.
_TASKS = """
    DoorKey-5x5 DoorKey-6x6 DoorKey-8x8 DoorKey-16x16 DoorKey-Random-5x5 DoorKey-Random-6x6
    DoorKey-Random-8x8 DoorKey-Random-16x16 Empty-5x5 Empty-6x6 Empty-8x8 Empty-16x16
    Empty-Random-5x5 Empty-Random-6x6 Empty-Random-8x8 Empty-Random-16x16 FourRooms GoToDoor-5x5
    GoToDoor-6x6 GoToDoor-8x8 KeyCorridorS3R1 KeyCorridorS3R2 KeyCorridorS3R3 KeyCorridorS4R3
    KeyCorridorS5R3 KeyCorridorS6R3 LavaGapS5 LavaGapS6 LavaGapS7 DistShift1 DistShift2
    Dynamic-Obstacles-5x5 Dynamic-Obstacles-6x6 Dynamic-Obstacles-8x8 Dynamic-Obstacles-16x16
""".split()  # noqa: SIM905
# The lowest and the highest value of each. Those that navix declares leave some out.
_OBSERVATIONS = {
    "symbolic": (0, np.array([10, 5, 3])),
    "symbolic_first_person": (0, np.array([10, 5, 3])),
    "categorical": (-1, 10),
    "categorical_first_person": (-1, 10),
    "rgb": (0, 255),
    "rgb_first_person": (0, 255),
}


class Navix(GridWorld):
    """Observes the function of `navix.observations` that is called `observation`.

    The time limit is that of the installed `navix.make`, or `max_steps`.
    """

    def __init__(self, name: str, observation: str = "symbolic", max_steps: int | None = None):
        self._navix = navix = import_extra("navix", "navix", name)
        if name not in navix.registry():
            raise unknown("environment", name, navix.registry())
        if observation not in _OBSERVATIONS:
            raise unknown("observation", str(observation), _OBSERVATIONS)
        task = navix.make(name, observation_fn=getattr(navix.observations, observation))
        self._name, self._bounds = name, _OBSERVATIONS[observation]
        limit = task.max_steps if max_steps is None else max_steps
        self._limit = number("max_steps", limit, int, at_least=1)
        self._task = task
        self._shape, self._actions = (task.height, task.width), len(task.action_set)

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self._limit)

    def observation_space(self, params: Any = None) -> spaces.Box:
        obs, _ = jax.eval_shape(self.reset, jax.random.key(0))
        return spaces.Box(*self._bounds, obs.shape, obs.dtype)

    def picture(self, state: WorldState) -> np.ndarray:
        return np.asarray(jax.jit(self._navix.observations.rgb)(state.world.state), np.uint8)

    def _start(self, key: jax.Array, params: Any) -> tuple[Any, Any]:
        world = self._task.reset(key)
        return world.observation, world

    def _advance(self, key: jax.Array, world: Any, action: Any, params: Any) -> tuple[Any, ...]:
        # Under vmap, the public `step` would compute a reset every time.
        world = self._task.replace(max_steps=params.max_steps_in_episode)._step(world, action)
        return world.observation, world, world.reward, world.is_termination(), {}

    def _position(self, world: Any) -> jax.Array:
        return world.state.get_player().position


LIBRARY = Library("navix", "navix", [f"Navix-{task}-v0" for task in _TASKS], Navix, "Navix-")
