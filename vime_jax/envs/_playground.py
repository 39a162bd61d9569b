"""MuJoCo Playground's DM Control tasks as gymnax environments."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces

from vime_jax._arrays import cast_like, select, strongly_typed
from vime_jax._settings import number
from vime_jax.envs._adapter import Adapter, Library, import_extra

_TASKS = """
    AcrobotSwingup AcrobotSwingupSparse BallInCup CartpoleBalance CartpoleBalanceSparse
    CartpoleSwingup CartpoleSwingupSparse CheetahRun FingerSpin FingerTurnEasy FingerTurnHard
    FishSwim HopperHop HopperStand HumanoidStand HumanoidWalk HumanoidRun PendulumSwingup PointMass
    ReacherEasy ReacherHard SwimmerSwimmer6 WalkerRun WalkerStand WalkerWalk
""".split()  # noqa: SIM905


def _full_precision() -> Any:
    """Playground warns that a GPU's TF32 unsettles its physics. The networks may still use it."""
    return jax.default_matmul_precision("highest")


@struct.dataclass
class PlaygroundState(environment.EnvState):
    task: Any


class Playground(Adapter):
    """A DM Control task with true final observations, and a fresh random start for each episode.

    `overrides` replace entries of the task's Playground config.
    """

    def __init__(self, task: str, **overrides: Any) -> None:
        dm_control_suite = import_extra("mujoco_playground", "mujoco", task).dm_control_suite
        config = dm_control_suite.get_default_config(task)
        if unknown := overrides.keys() - config.keys():
            raise ValueError(f"{task} takes no {min(unknown)}; choose from {', '.join(config)}")
        self._name = task
        self._task = dm_control_suite.load(task, config, {"impl": "jax"} | overrides)
        # Playground leaves these two to a wrapper, which counts repeated steps against the length.
        length, self._repeat = (
            number(name, overrides.get(name, config[name]), int, at_least=1)
            for name in ("episode_length", "action_repeat")
        )
        self._horizon = -(-length // self._repeat)

    @property
    def num_actions(self) -> int:
        return self._task.action_size

    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self._horizon)

    def reset_env(self, key: jax.Array, params: Any) -> tuple[jax.Array, PlaygroundState]:
        # Playground keeps its key in the state, where plain data is easier to select and to save.
        with _full_precision():
            task = self._task.reset(jax.random.key_data(key))
        state = PlaygroundState(jnp.zeros((), jnp.int32), strongly_typed(task))
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: PlaygroundState, action: jax.Array, params: Any
    ) -> tuple[Any, ...]:
        def advance(task: Any) -> tuple[Any, jax.Array]:
            # Some tasks write into the dicts of the state that they are given, so they get a copy.
            with _full_precision():
                task = cast_like(self._task.step(strongly_typed(task), action), task)
            return task, jnp.asarray(self._reward(task, params), jnp.float32)

        def repeat(_: jax.Array, before: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            task, reward = advance(before[0])
            return select(before[0].done > 0, before, (task, before[1] + reward))

        task, reward = advance(state.task)
        if self._repeat > 1:
            task, reward = jax.lax.fori_loop(1, self._repeat, repeat, (task, reward))
        state = PlaygroundState(state.time + 1, task)
        return self.get_obs(state), state, reward, task.done > 0, {}

    def get_obs(self, state: PlaygroundState, params: Any = None, key: Any = None) -> jax.Array:
        return state.task.obs

    def action_space(self, params: Any = None) -> spaces.Box:
        return spaces.Box(-1.0, 1.0, (self.num_actions,))

    def observation_space(self, params: Any = None) -> spaces.Box:
        obs = jax.eval_shape(lambda key: self.reset(key, params)[0], jax.random.key(0))
        return spaces.Box(-jnp.inf, jnp.inf, obs.shape)

    def _reward(self, task: Any, params: Any) -> jax.Array:
        return task.reward


@struct.dataclass
class CheetahParams(environment.EnvParams):
    goal_distance: float = 5.0
    max_steps_in_episode: int = 500


class SparseCheetah(Playground):
    """Run forwards. Each step with the torso more than 5 m ahead pays 1.

    Observes that position, then CheetahRun's observation.
    """

    name = "SparseCheetah-v0"

    def __init__(self, **overrides: Any) -> None:
        super().__init__(
            "CheetahRun", **{"episode_length": CheetahParams.max_steps_in_episode} | overrides
        )

    @property
    def default_params(self) -> CheetahParams:
        return CheetahParams(max_steps_in_episode=self._horizon)

    def get_obs(self, state: PlaygroundState, params: Any = None, key: Any = None) -> jax.Array:
        return jnp.concatenate([state.task.data.qpos[:1], state.task.obs])

    def _reward(self, task: Any, params: CheetahParams) -> jax.Array:
        return (task.data.qpos[0] > params.goal_distance).astype(jnp.float32)


LIBRARY = Library("MuJoCo Playground's DM Control tasks", "mujoco", _TASKS, Playground)
