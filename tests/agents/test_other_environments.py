"""The older five-value step, and parameters that differ between environments."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from gymnax.environments import environment
from probes import KEY, Probe, counter, small_agent, spy_bonus, train

import vime_jax as vj
from vime_jax.agents import _environments


class Older(Probe):
    """Steps as gymnax did before 1.0: one flag, a reset at once, and no final observation."""

    def step(self, key, state, action, params):
        step_key, reset_key = jax.random.split(key)
        obs, state, reward, terminated, _ = self.step_env(step_key, state, action, params)
        done = terminated | (state.time >= params.max_steps_in_episode)
        fresh = self.reset_env(reset_key, params)
        obs, state = jax.tree.map(lambda a, b: jnp.where(done, a, b), fresh, (obs, state))
        return obs, state, reward, done, {}


class Forwarding:
    """A wrapper in the older style, whose own `step_env` is the inner environment's."""

    def __init__(self, env):
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)


def older(**rules):
    return Older(horizon=3, start=100.0, move=lambda state, action: state.x + 1, **rules)


def outcomes(env, params=None, count=1, steps=3):
    params = env.default_params if params is None else params

    def step(batch, key):
        return _environments.step(key, env, params, batch, jnp.zeros((count, 1)))

    start = _environments.reset(KEY, env, params, count)
    return jax.lax.scan(step, start, jax.random.split(KEY, steps))[1]


@pytest.mark.parametrize(
    ("env", "next_obs", "terminated", "ended"),
    [
        (older(), [101, 102, 103], [0, 0, 0], [0, 0, 1]),
        (older(terminates=lambda state: state.x > 101), [101, 102, 101], [0, 1, 0], [0, 1, 0]),
        (Forwarding(older()), [101, 102, 102], [0, 0, 0], [0, 0, 1]),
        (vj.interop.FiveValueEnv(counter(horizon=3)), [101, 102, 103], [0, 0, 0], [0, 0, 1]),
        (vj.envs.NoisyTV(older(), 1), [101, 102, 103], [0, 0, 0], [0, 0, 1]),
    ],
    ids=["time limit", "termination", "wrapped", "ours", "noisy"],
)
def test_five_values_give_successors_and_tell_time_limits(env, next_obs, terminated, ended):
    outcome = outcomes(env)
    assert outcome.next_obs[:, 0, 0].tolist() == next_obs
    assert (outcome.terminated[:, 0].tolist(), outcome.ended[:, 0].tolist()) == (terminated, ended)


def test_a_successor_that_cannot_be_known_stays_away_from_the_bonus():
    state, _ = train(small_agent(Forwarding(older()), spy_bonus()), 9)
    assert state.bonus["low"] == state.bonus["high"] == 1 and state.bonus["rows"] == 4 * 6


@struct.dataclass
class Wages(environment.EnvParams):
    wage: float = 1.0
    tips: float = 0.0


class Paying(Probe):
    default_params = Wages(max_steps_in_episode=2)

    def step_env(self, key, state, action, params):
        obs, state, _, *rest = super().step_env(key, state, action, params)
        return obs, state, params.wage + jnp.sum(params.tips), *rest


def test_each_environment_gets_its_own_parameters():
    params = Wages(max_steps_in_episode=jnp.array([1, 2, 3]), wage=jnp.array([1.0, 10, 100]))
    outcome = outcomes(Paying(), params, count=3)
    assert outcome.reward[0].tolist() == [1, 10, 100]
    assert outcome.ended.argmax(axis=0).tolist() == [0, 1, 2]


def test_an_array_that_one_environment_can_take_is_still_shared():
    outcome = outcomes(Paying(), Wages(tips=jnp.array([1.0, 2.0])), count=2)
    assert outcome.reward[0].tolist() == [4, 4]


def test_training_and_evaluation_cover_all_the_parameters():
    run = vj.experiment.make_run(
        env="test_other_environments:Paying",
        env_params={"wage": [1, 10]},
        num_envs=4,
        bonus="none",
        sac={"hidden_sizes": [], "batch_size": 4},
    )
    state, metrics = train(run.agent, 4)
    assert metrics.episode_return == 11
    assert run.agent.evaluate(KEY, state, 6).tolist() == [2, 2, 2, 20, 20, 20]


def test_parameters_that_do_not_fit_are_named():
    with pytest.raises(ValueError, match=r"env_params\.wage has 3 values; .* of the 4"):
        vj.ppo.Agent(Paying(), Wages(wage=np.ones(3)), num_envs=4)
    with pytest.raises(ValueError, match="has 3 values, which do not divide the 16"):
        vj.experiment.make_run(env="Pendulum-v1", env_params={"g": [8, 9, 10]})
    with pytest.raises(ValueError, match="the same action bounds"):
        vj.experiment.make_run(env="Pendulum-v1", env_params={"max_torque": [1, 2]})
