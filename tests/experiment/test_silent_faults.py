"""Faults that would otherwise pass for results."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from probes import KEY, Probe, counter, small_agent, tiny_vime, train
from reference import assert_trees_equal

import vime_jax as vj
from vime_jax.config._experiment import resolve
from vime_jax.experiment import _cluster, _memory


def evaluated(env, episodes=200):
    agent = small_agent(env)
    return np.asarray(jax.jit(lambda: agent.evaluate(KEY, agent.init(KEY), episodes))())


class Unlucky(Probe):
    """Pays 1 a step, but about one step in ten is NaN."""

    def step_env(self, key, state, action, params):
        obs, state, reward, *rest = super().step_env(key, state, action, params)
        return obs, state, jnp.where(jax.random.uniform(key) < 0.1, jnp.nan, reward), *rest


class Endless(Probe):
    def is_truncated(self, state, params):
        return jnp.zeros((), bool)


def test_an_episode_with_a_step_that_is_not_finite_has_no_return():
    returns = evaluated(Unlucky())
    assert set(returns[~np.isnan(returns)]) == {5}
    np.testing.assert_allclose(np.isnan(returns).mean(), 1 - 0.9**5, atol=0.1)


@pytest.mark.parametrize(
    ("env", "expected"), [(Endless(), np.nan), (Probe(horizon=100_001), 100_001)]
)
def test_an_episode_that_never_ends_is_given_up_but_a_long_one_is_not(env, expected):
    np.testing.assert_array_equal(evaluated(env, 1), [expected])


def test_replay_does_not_depend_on_unwritten_memory(monkeypatch):
    monkeypatch.setattr(jnp, "empty_like", lambda array: jnp.ones_like(array))
    agent = small_agent(counter())
    replay = agent._batches(jax.eval_shape(agent.init, KEY).envs).replay
    assert not replay.sample(KEY, replay.init()).valid.any()


def test_the_target_of_rnd_stays_fixed_under_weight_decay():
    bonus = vj.rnd(optimizer=optax.adamw(0.1, weight_decay=0.5), hidden_sizes=(), pool_size=64)
    steps = vj.Transition(*np.random.default_rng(0).normal(size=(3, 16, 2)).astype("f"))
    before = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], steps))
    (student, teacher), (old_student, old_teacher) = (
        bonus.update(KEY, before, steps)[0].model,
        before.model,
    )
    assert_trees_equal(teacher, old_teacher)
    assert not np.allclose(*(jax.tree.leaves(each)[-1] for each in (student, old_student)))


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_estimate_heeds_a_containers_limit(line, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(f"3:cpu:/other\n{line}\n")
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(_memory, "_GROUPS", tmp_path)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("max\n")
    assert min(_memory._allowances()) == np.inf
    (tmp_path / file).write_text("1000000\n")
    assert min(_memory._allowances()) < 1_000_000


def test_the_memory_estimate_leaves_room_to_resume_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert _memory.check_memory(resolve({}), jnp.zeros(1000, jnp.uint8)) == 1650


def test_processes_on_one_machine_divide_its_devices(monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *given, **_: calls.append(given))
    flags = {"coordinator": "127.0.0.1:1", "processes": 2, "process_id": 1, "local_device_ids": [3]}
    _cluster.join(resolve({f"cluster.{name}": value for name, value in flags.items()}).cluster)
    assert calls == [("127.0.0.1:1", 2, 1, (3,))]


def test_few_evaluation_episodes_stay_few():
    assert resolve({"eval_episodes": 3}).eval_episodes == 3


def test_integers_beyond_32_bits_are_not_cut():
    obs = np.arange(8, dtype=np.int64)[:, None] * 2**32
    steps, bonus = vj.Transition(obs, np.zeros(8, int), obs), tiny_vime(num_actions=2, exact=False)
    example = jax.tree.map(lambda leaf: leaf[0], steps)
    stateful = vj.interop.StatefulBonus(bonus, example)
    stateful.update(*steps)
    for state in (stateful.state, bonus.update(KEY, bonus.init(KEY, example), steps)[0]):
        np.testing.assert_array_equal(state.pool.rows[:8, 0], obs[:, 0])
    assert not stateful.score(obs, np.full(8, 2**32), obs).any()


def test_several_actions_are_not_taken_for_one():
    with pytest.raises(ValueError, match="one integer action"):
        tiny_vime(num_actions=2).init(KEY, vj.Transition(0.0, {"a": 1, "b": 0}, 0.0))


@pytest.mark.parametrize("empty", [[], np.zeros((0, 2, 2)), np.zeros((3, 2, 2)), ([], [])])
def test_no_demonstrations_are_refused(empty):
    mdp = vj.tabular.MDP(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), np.full(2, 0.5))
    with pytest.raises(ValueError, match=r"empty|must have shape"):
        vj.tabular.inverse_rl(mdp, empty)


@pytest.mark.parametrize("factory", [tiny_vime, vj.constant])
@pytest.mark.parametrize("action", [np.zeros((16, 1)), np.zeros(16)])
def test_a_batch_is_not_scored_as_one_transition(factory, action):
    obs = {"position": np.zeros((16, 3)), "fuel": np.zeros(16)}
    bonus, batch = factory(), vj.Transition(obs, action, obs)
    with pytest.warns(UserWarning, match="batch of 16"):
        state = jax.eval_shape(bonus.init, KEY, batch)
    for function in (bonus.score, bonus.update):
        with pytest.raises(ValueError, match="batch of 16"):
            jax.eval_shape(function, KEY, state, batch)
    grids = jax.tree.map(lambda leaf: np.stack([leaf, leaf]), batch)
    assert jax.eval_shape(bonus.score, KEY, state, grids).shape == (2,)


def test_complex_observations_are_refused():
    step = vj.Transition(1j, 0.0, 1j)
    with pytest.raises(ValueError, match="imaginary"):
        vj.constant().score(KEY, vj.constant().init(KEY, step), step)
    with pytest.raises(ValueError, match="imaginary"):
        small_agent(Probe(observe=lambda x: 1j * x)).init(KEY)


def test_a_rollout_keeps_integers_beyond_32_bits():
    obs = np.arange(3)[:, None] * 2**32
    steps, _ = vj.interop.rollout_transitions(obs, obs, np.zeros((3, 1)))
    np.testing.assert_array_equal(steps.next_obs[:2], obs[1:])


def test_the_agent_keeps_64_bit_observations():
    with jax.enable_x64():
        agent = small_agent(counter(observe=lambda x: x[None].astype(jnp.int64) << 32))
        visited = agent.visited(KEY, train(agent, 10)[0], 256)
        assert set(np.asarray(visited).ravel() / 2**32) == {101, 102, 103, 104, 105}
