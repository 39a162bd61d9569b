"""Hiding the reward, counting cells, and naming features."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, glitchy

import vime_jax as vj
from vime_jax.agents import _actions, _environments
from vime_jax.config._experiment import resolve
from vime_jax.envs._exploring import WithCoverage, cells_reached
from vime_jax.envs._feature_names import feature_names
from vime_jax.experiment._task import Task

CAR_LOW, CAR_SPAN = np.array([-1.2, -0.07]), np.array([1.8, 0.14])
CELLS = {
    "MountainCarContinuous-v0": lambda obs: np.minimum((obs - CAR_LOW) / CAR_SPAN * 32, 31) // 1,
    "RoomsMaze-v0": lambda obs: obs[:, :2] // 1,
    "DeepSea-bsuite": lambda obs: obs,
}


@pytest.mark.parametrize("name", CELLS)
def test_coverage_counts_the_cells_of_all_episodes_and_not_the_noise(name):
    task = Task(resolve({"env": name, "reward_free": True, "noisy_tv": 2}))
    env, params = task.environment(0, {}, for_training=True)
    actions = _actions.from_space(env.action_space(params))

    def step(batch, key):
        action = actions.to_env(actions.uniform(key, 3))
        return _environments.step(key, env, params, batch, action)

    start = _environments.reset(KEY, env, params, 3)
    batch, outcomes = jax.lax.scan(step, start, jax.random.split(KEY, 1100))
    seen = np.asarray(outcomes.next_obs).reshape(3300, -1)[:, :-2]
    assert outcomes.ended.any() and not outcomes.reward.any()
    assert cells_reached(batch) == len(np.unique(CELLS[name](seen), axis=0)) > 3


@pytest.mark.parametrize("name", [*list(vj.envs.names())[:5], "Pendulum-v1", "Acrobot-v1"])
def test_a_task_names_each_of_its_features(name):
    names = Task(resolve({"env": name})).feature_names(8)
    env, params = vj.envs.make(name)
    assert (len(set(names)),) == env.observation_space(params).shape and "[" not in "".join(names)


def test_features_without_a_name_go_by_their_place():
    obs = {"arm": jnp.zeros(2), "goal": jnp.zeros(()), "image": jnp.zeros((9, 9))}
    assert feature_names("mine", object(), obs, 4) == ["arm[0]", "arm[1]", "goal", "image[0]"]


def test_coverage_outlives_the_restart_of_a_broken_episode():
    task = glitchy()
    task.num_cells, task.cell = 8, lambda obs: obs[0].astype(int)
    env, params = WithCoverage(task, task.default_params), task.default_params
    batch, reached = _environments.reset(KEY, env, params, 1), []
    for push in (1.0, 1.0, 1.0, 0.0):
        batch, _ = _environments.step(KEY, env, params, batch, jnp.full((1, 1), push))
        reached.append(int(cells_reached(batch)))
    # Cells 1 and 2, then NaN, then cell 0 of a new episode.
    assert reached == [1, 2, 2, 3]
