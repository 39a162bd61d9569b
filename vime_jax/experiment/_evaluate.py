"""Fresh episodes of the policies in a run folder."""

from typing import Any, NamedTuple

import jax
import numpy as np

from vime_jax._random import light_rng
from vime_jax._settings import number
from vime_jax.agents._environments import episode_returns, is_sound
from vime_jax.agents._policy import Policy
from vime_jax.experiment._policies import Stored, read_policies, rebuild
from vime_jax.experiment._task import Task
from vime_jax.runs import _checkpoints, _folder, _stored, _study_folder


class Evaluation(NamedTuple):
    """`returns` is [runs, episodes], and `is_sound` says which runs have not diverged.

    A study's groups may have taken several numbers of `env_steps`.
    """

    env_steps: list[int]
    runs: list[tuple[int, dict[str, Any]]]
    returns: np.ndarray
    is_sound: np.ndarray


def evaluate(folder: _folder.PathLike, *, episodes: int = 64, seed: int = 0) -> np.ndarray:
    """The task reward of each run's policy in fresh episodes: [runs, episodes].

    An episode that was not finite or did not end is NaN, and so is the row of a diverged run.
    """
    return evaluate_folder(folder, episodes, seed).returns


def evaluate_folder(folder: _folder.PathLike, episodes: int, seed: int) -> Evaluation:
    if not _study_folder.is_study(folder):
        return _evaluate_runs(folder, episodes, seed)
    plan = _study_folder.read_plan(folder)
    if late := next((group for group in plan if not group.summary()), None):
        raise ValueError(f"{late.folder} is not finished; resume the study, or name one run folder")
    parts = [_evaluate_runs(group.folder, episodes, seed) for group in plan]
    return Evaluation(
        env_steps=sorted({part.env_steps[0] for part in parts}),
        runs=[(run[0], group.point | run[1]) for group in plan for run in group.config.runs()],
        returns=np.concatenate([part.returns for part in parts]),
        is_sound=np.concatenate([part.is_sound for part in parts]),
    )


def _evaluate_runs(folder: _folder.PathLike, episodes: int, seed: int) -> Evaluation:
    count, key = number("episodes", episodes, int, at_least=1), episode_key(seed)
    path, config = _stored.open_run(folder)
    checkpoint = _checkpoints.require_newest(path)
    policies, task = read_policies(checkpoint, config), Task(config)
    seeds, points = zip(*config.runs(), strict=True)
    columns = {name: np.array([p[name] for p in points], np.float32) for name in config.sweep}

    def play(seed: jax.Array, point: dict[str, jax.Array], stored: Stored) -> Any:
        policy = stored if isinstance(stored, Policy) else rebuild(task.agent(seed, point), stored)
        return episode_returns(key, *task.environment(seed, point), policy, count), is_sound(policy)

    with light_rng(config.light_rng):
        returns, sound = jax.jit(jax.vmap(play))(np.array(seeds, np.uint32), columns, policies)
    return Evaluation([int(checkpoint.name)], config.runs(), np.asarray(returns), np.asarray(sound))


def episode_key(seed: int) -> jax.Array:
    return jax.random.key(np.uint32(number("seed", seed, int, at_least=0, below=2**32)))
