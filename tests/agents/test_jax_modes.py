"""The agent and the bonuses under `debug_nans`, inside `shard_map`, and with any kind of key."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from jax.sharding import PartitionSpec
from probes import KEY, Probe, counter, small_agent, tiny_vime

import vime_jax as vj

SMALL = {"hidden_sizes": (4,), "pool_size": 64}
BONUSES = {
    "vime": tiny_vime,
    "paper": functools.partial(tiny_vime, preset="paper", fit_steps=2, num_samples=3),
    "rnd": functools.partial(vj.rnd, **SMALL, slow_features=True),
    "disagreement": functools.partial(vj.disagreement, **SMALL),
    "prediction-error": functools.partial(vj.prediction_error, **SMALL),
    "constant": vj.constant,
}
KINDS = ["rbg", "unsafe_rbg", "threefry2x32", "threefry4x32", "philox2x32", "philox4x32"]
STEPS = vj.Transition(*np.random.default_rng(0).normal(size=(3, 8, 2)).astype("f"))
EXAMPLE = jax.tree.map(lambda leaf: leaf[0], STEPS)


class KeepsItsKey(Probe):
    def reset_env(self, key, params):
        obs, state = super().reset_env(key, params)
        return obs, {"state": state, "key": key}

    def step_env(self, key, state, action, params):
        obs, after, *rest = super().step_env(key, state["state"], action, params)
        return obs, {"state": after, "key": state["key"]}, *rest

    def is_truncated(self, state, params):
        return state["state"].time >= self.horizon


def on_each_device(function):
    """`function` of each device's own row of its argument, with JAX checking what may differ."""
    mesh = jax.sharding.Mesh(jax.devices()[:1], "devices")

    def per_device(rows):
        result = function(jax.tree.map(lambda leaf: leaf[0], rows))
        return jax.tree.map(lambda leaf: leaf[None], result)

    spec = PartitionSpec("devices")
    return jax.shard_map(per_device, mesh=mesh, in_specs=spec, out_specs=spec)


def use(bonus, key, steps=STEPS):
    state, info = bonus.update(key, bonus.init(key, EXAMPLE), steps, np.arange(8) > 1)
    return info, bonus.score(key, state, steps)


def train(agent, key, iterations=3):
    state, metrics = agent.run(key, agent.init(key), iterations)
    return metrics, agent.evaluate(key, state, 2)


def small_ppo(env):
    config = vj.ppo.Config(
        hidden_sizes=(), rollout_length=2, minibatches=1, epochs=1, memory_size=2
    )
    return vj.ppo.Agent(env, bonus=vj.e3b(**SMALL), num_envs=4, config=config)


def test_ppo_runs_inside_shard_map_under_debug_nans_and_with_any_key():
    function = functools.partial(train, small_ppo(KeepsItsKey()))
    with jax.debug_nans(True):
        assert jax.jit(on_each_device(function))(KEY[None])[1].tolist() == [[5, 5]]
    for key in (jax.random.PRNGKey(0), jax.random.key(0, impl="rbg")):
        assert jax.eval_shape(function, key)[1].shape == (2,)


def agents():
    discrete = counter(space=spaces.Discrete(2))
    return small_agent(KeepsItsKey(), tiny_vime()), small_agent(discrete, tiny_vime(num_actions=2))


@pytest.mark.parametrize("name", BONUSES)
def test_a_bonus_traces_inside_shard_map(name):
    bonus, rows = BONUSES[name](), jax.tree.map(lambda leaf: leaf[None], STEPS)
    for function, argument in (
        (lambda key: use(bonus, key), KEY[None]),
        (lambda steps: use(bonus, KEY, steps), rows),
    ):
        assert jax.eval_shape(on_each_device(function), argument)[1].shape == (1, 8)


@pytest.mark.parametrize("index", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_agent_trains_alike_inside_shard_map(index):
    function = functools.partial(train, agents()[index])
    (inside, returns), (outside, _) = (
        jax.jit(on_each_device(function))(KEY[None]),
        jax.jit(function)(KEY),
    )
    assert returns.tolist() == [[5, 5]]
    for name, value in outside.diagnostics.items():
        np.testing.assert_allclose(inside.diagnostics[name][0], value, rtol=1e-3)


def test_what_was_not_measured_does_not_stop_debug_nans():
    agent = small_agent(counter(), tiny_vime(scale="median"), warmup_steps=100)
    run = jax.jit(functools.partial(train, agent))
    with jax.debug_nans(True):
        metrics, returns = run(KEY)
    assert metrics.episode_return == metrics.diagnostics["q"] == -np.inf
    assert returns.tolist() == [5, 5]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vime", "paper", "agent"])
def test_no_step_on_the_way_makes_a_nan(name):
    with jax.debug_nans(True), jax.disable_jit():
        if name == "agent":
            assert train(small_agent(counter(horizon=2)), KEY, 1)[1].tolist() == [2, 2]
        else:
            assert np.all(use(BONUSES[name](), KEY)[1] > 0)


@pytest.mark.parametrize("kind", [*KINDS, "raw"])
def test_any_kind_of_key_will_do(kind):
    key = jax.random.PRNGKey(0) if kind == "raw" else jax.random.key(0, impl=kind)
    agent, env = small_agent(KeepsItsKey()), counter()
    assert jax.eval_shape(functools.partial(train, agent), key)[1].shape == (2,)
    assert jax.eval_shape(functools.partial(use, tiny_vime()), key)[1].shape == (8,)
    reset, _ = vj.interop.with_bonus(
        jax.vmap(env.reset), jax.vmap(env.step), vj.constant(), 1, example_action=jnp.zeros(1)
    )
    assert jax.eval_shape(reset, jax.random.split(key, 3))[0].shape == (3, 1)
    posterior = vj.bnn.init(KEY, (2, 2))
    one, other = (
        jax.tree.leaves(vj.bnn.sample_noise(each, posterior, 4))[0]
        for each in jax.random.split(key)
    )
    assert not np.any(one == other)
