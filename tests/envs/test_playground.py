"""The adapter for MuJoCo Playground."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vime_jax as vj
from vime_jax.envs import _playground

playground = pytest.importorskip("mujoco_playground")
KEY = jax.random.key(0)


def test_the_listed_tasks_are_playgrounds():
    assert set(_playground.LIBRARY.names) == set(playground.dm_control_suite.ALL_ENVS)


def test_an_episode_ends_with_its_true_observation_and_the_next_starts_afresh():
    env, params = vj.envs.make("AcrobotSwingupSparse")
    params = params.replace(max_steps_in_episode=3)

    def step(state, key):
        obs, state, _, _, truncated, info = env.step(key, state, jnp.zeros(1), params)
        return state, (obs, info["final_observation"], truncated)

    roll_out = jax.jit(lambda keys: jax.lax.scan(step, env.reset(KEY, params)[1], keys)[1])
    obs, final, truncated = jax.device_get(roll_out(jax.random.split(KEY, 9)))
    assert truncated.tolist() == [False, False, True] * 3
    np.testing.assert_array_equal(obs[~truncated], final[~truncated])
    # The first four features give the links' directions, which move little in one step.
    assert np.abs(final[1:, :4] - obs[:-1, :4]).max() < 0.05
    assert np.abs(np.diff(obs[truncated, :4], axis=0)).max(axis=1).min() > 0.1


@pytest.mark.slow
def test_an_action_is_repeated_and_the_repeats_count_against_the_length():
    def steps(count, **arguments):
        env, params = vj.envs.make("CartpoleBalance", episode_length=10, **arguments)
        step, (obs, state), total = jax.jit(env.step_env), jax.jit(env.reset)(KEY, params), 0
        for _ in range(count):
            obs, state, reward, *_ = step(KEY, state, jnp.ones(1), params)
            total += reward
        return params.max_steps_in_episode, np.append(obs, total)

    (limit, singly), (shorter_limit, at_once) = steps(3), steps(1, action_repeat=3)
    assert (limit, shorter_limit) == (10, 4)
    np.testing.assert_allclose(at_once, singly, atol=1e-5)
    assert vj.envs.make("SparseCheetah-v0", episode_length=7)[1].max_steps_in_episode == 7


def test_the_cheetah_observes_its_distance_and_pays_beyond_five_metres():
    env, params = vj.envs.make("SparseCheetah-v0")
    obs, state = jax.eval_shape(env.reset, KEY)
    assert obs.shape == (18,) and params.max_steps_in_episode == 500
    for distance, paid in ((4.9, 0), (5.1, 1)):
        data = state.task.data.replace(qpos=jnp.zeros(9).at[0].set(distance))
        task = state.task.replace(data=data, obs=jnp.zeros(17))
        assert env._reward(task, params) == paid
        assert env.get_obs(state.replace(task=task))[0] == np.float32(distance)
