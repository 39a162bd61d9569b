"""The loop under jit, vmap, x64 and a restore."""

import re

import chex
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, Probe, State, small_agent, spy_bonus, tiny_vime
from reference import assert_trees_equal

import vime_jax as vj
from vime_jax.agents import _environments
from vime_jax.envs._adapter import Adapter


@pytest.mark.parametrize("x64", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_chunks_and_a_restore_equal_the_unbroken_run_with_one_trace(x64):
    with jax.enable_x64(x64):
        agent = small_agent(
            vj.envs.make("Pendulum-v1")[0], tiny_vime(), warmup_steps=9, bonus_interval=4
        )
        chex.clear_trace_counter()
        run = jax.jit(chex.assert_max_traces(lambda state, n: agent.run(KEY, state, n), 1))
        state = start = jax.jit(agent.init)(KEY)
        for iterations in (1, 5, 7):
            state, _ = run(state, iterations)
        restored = flax.serialization.from_bytes(start, flax.serialization.to_bytes(state))
        assert_trees_equal(run(restored, 8)[0], run(start, 21)[0])


@pytest.mark.slow
def test_vmapped_runs_are_independent_and_each_policy_stands_alone():
    env = Probe(start=500.0, move=lambda s, a: s.x + a[0], reward=lambda s, a: s.x - 500)

    def trained(key, learning_rate):
        agent = small_agent(env, learning_rate=learning_rate)
        state, _ = agent.run(key, agent.init(key), 20)
        return agent.policy(state), agent.evaluate(key, state, 1)

    keys, rates = jax.random.split(KEY, 2), jnp.array([0.02, 0.05])
    policies, returns = jax.jit(jax.vmap(trained))(keys, rates)
    np.testing.assert_allclose(returns[1], jax.jit(trained)(keys[1], rates[1])[1], atol=1e-3)
    assert abs(returns[0] - returns[1]) > 0.01

    policy, x, total = jax.tree.map(lambda leaf: leaf[1], policies), np.full(1, 500, "f"), 0.0
    for _ in range(5):
        total, x = total + (x - 500), x + policy(x)
    np.testing.assert_allclose(total, returns[1], atol=1e-3)
    with pytest.raises(ValueError, match="one observation"):
        policy(jnp.zeros((4, 1)))


def test_a_refit_runs_only_when_due_also_under_vmap():
    calls, spy = [], spy_bonus()

    def update(*arguments):
        jax.debug.callback(lambda: calls.append(1))
        return spy.update(*arguments)

    agent = small_agent(Probe(), spy._replace(update=update), bonus_interval=10)
    runs = jax.jit(jax.vmap(lambda key: agent.run(key, agent.init(key), 35)))
    state, _ = jax.block_until_ready(runs(jax.random.split(KEY, 3)))
    jax.effects_barrier()
    assert state.bonus["updates"].tolist() == [3, 3, 3] and len(calls) == 3


@pytest.mark.slow
def test_runs_whose_refits_are_due_at_different_steps_stay_independent():
    agent = small_agent(vj.envs.make("Pendulum-v1")[0], tiny_vime(), bonus_interval=4)
    run = jax.jit(lambda state, iterations: agent.run(KEY, state, iterations)[0])
    states = [run(jax.jit(agent.init)(KEY), iterations) for iterations in (5, 6)]
    together = jax.vmap(run, (0, None))(jax.tree.map(lambda *each: jnp.stack(each), *states), 6)
    for index, state in enumerate(states):
        bonus = jax.tree.map(lambda leaf, index=index: leaf[index], together.bonus)
        chex.assert_trees_all_close(bonus.pool, run(state, 6).bonus.pool, atol=1e-4)
        chex.assert_trees_all_close(bonus.model, run(state, 6).bonus.model, atol=1e-4)


@pytest.mark.parametrize(("runs", "num_envs"), [((), 1), ((), 4), ((2,), 4)])
def test_the_loop_never_copies_the_buffer_or_the_pool(runs, num_envs):
    bonus = vj.vime(hidden_sizes=(), num_features=8, pool_size=999_983)
    agent = small_agent(Probe(), bonus, num_envs, buffer_size=999_983, hidden_sizes=())
    over_runs, keys = jax.vmap if runs else lambda function: function, jax.random.split(KEY, runs)
    run = jax.jit(over_runs(lambda key, state: agent.run(key, state, 10)), donate_argnums=1)
    compiled = run.lower(keys, jax.eval_shape(over_runs(agent.init), keys)).compile()
    for rows in (999_983, 999_983 // num_envs):
        assert str(rows) in compiled.as_text()
        assert not re.search(rf"{rows}[^=]* copy\(", compiled.as_text())
    assert compiled.memory_analysis().temp_size_in_bytes < 999_983


def test_a_batch_of_runs_needs_vmap():
    agent = small_agent(Probe())
    states = jax.eval_shape(jax.vmap(agent.init), jax.random.split(KEY, 2))
    for call in (agent.policy, lambda state: agent.run(KEY, state, 1)):
        with pytest.raises(ValueError, match=r"wrap this call in jax\.vmap"):
            jax.eval_shape(call, states)


def test_a_costly_reset_runs_only_when_an_episode_ends():
    resets = []

    def counted(seed):
        resets.append(seed)
        return np.zeros(seed.shape, "f")

    class Costly(Adapter, Probe):
        def reset_env(self, key, params):
            # Being pure, this callback is moved wherever the compiler would move real work.
            arguments = (jnp.zeros(()), jax.random.bits(key))
            x = jax.pure_callback(counted, *arguments, vmap_method="broadcast_all")
            return x[None], State(time=0, x=x)

    def run(key):
        def step(batch, key):
            return _environments.step(key, env, env.default_params, batch, jnp.zeros((4, 1)))

        start = _environments.reset(key, env, env.default_params, 4)
        return jax.lax.scan(step, start, jax.random.split(key, 22))

    env = Costly(horizon=5)
    jax.block_until_ready(jax.jit(jax.vmap(run))(jax.random.split(KEY, 2)))
    assert len(resets) == 1 + 22 // 5
