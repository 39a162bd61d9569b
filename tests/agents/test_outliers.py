"""A rare, huge value blinds no statistic, and a scale that is truly large is still followed."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import TINY, column, command
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY, Probe, counter, small_agent, spiky, tiny_vime, train

import vime_jax as vj
from vime_jax import _outliers
from vime_jax._moments import Moments

BONUSES = {
    "vime": vj.vime(),
    "slow-rnd": vj.rnd(slow_features=True),
}
UPDATES, ROWS = 300, 32


def walk(seed=0, updates=UPDATES):
    rng = np.random.default_rng(seed)
    obs, action = (rng.normal(size=(updates, ROWS, n)).astype("f") for n in (2, 1))
    return vj.Transition(obs, action, obs + 0.1 * action)


@functools.partial(jax.jit, static_argnums=0)
def learn(name, steps):
    """The outliers that were reported, and what a novel value earns over what a usual one does."""
    bonus = BONUSES[name]

    def update(state, inputs):
        state, info = bonus.update(inputs[0], state, inputs[1])
        return state, info.metrics["outliers"]

    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0, 0], steps))
    state, counts = jax.lax.scan(update, state, (jax.random.split(KEY, UPDATES), steps))
    usual = jax.tree.map(lambda leaf: leaf[-1], steps)
    shift = jnp.array([8.0, 0]) * usual.obs[:, 0].std()
    novel = usual._replace(obs=usual.obs + shift, next_obs=usual.next_obs + shift)
    return counts.sum(), bonus.score(KEY, state, novel).mean() - bonus.score(
        KEY, state, usual
    ).mean()


@pytest.mark.slow
@pytest.mark.parametrize("name", BONUSES)
@pytest.mark.parametrize("field", ["obs", "next_obs"])
@pytest.mark.parametrize("updates", [[0], [150], range(1, 290, 10)], ids=["first", "one", "many"])
def test_a_bonus_still_tells_what_is_novel_and_reports_the_outlier(name, field, updates):
    count, lead = learn(name, walk())
    assert count == 0 and lead > 1
    steps = walk()
    getattr(steps, field)[list(updates), 3, 0] = 1e6
    count, lead_after = learn(name, steps)
    assert count >= len(updates) and lead_after > 0.7 * lead


@pytest.mark.parametrize(("start", "is_reported"), [(0, False), (50, True)])
def test_a_large_scale_that_lasts_is_followed(start, is_reported):
    steps = walk()
    steps.obs[start:] *= 1e6
    steps.next_obs[start:] *= 1e6
    count, lead = learn("vime", steps)
    assert (count > 0) == is_reported and lead > 0.7 * learn("vime", walk())[1]


@given(st.floats(1e2, 1e9), st.floats(1e-3, 1e6))
def test_a_value_that_was_counted_once_is_never_an_outlier(seen, value):
    moments = Moments(np.float32(seen), jnp.zeros(1), jnp.zeros(1))
    row = jnp.full((1, 1), value)
    assert not _outliers.find(moments, row)
    assert not _outliers.find(moments.add(row, jnp.ones(1, bool)), row)


def test_a_bounded_feature_that_wakes_up_is_no_outlier():
    idle = Moments(np.float32(1e4), jnp.zeros(1), jnp.full(1, 1e-16))
    assert _outliers.find(idle, jnp.array([[1.0], [1e3]])).tolist() == [False, True]


def test_a_stateful_bonus_warns():
    steps = jax.tree.map(lambda leaf: leaf.reshape(-1, leaf.shape[-1]), walk(updates=4))
    bonus = vj.interop.StatefulBonus(tiny_vime(exact=False), jax.tree.map(lambda x: x[0], steps))
    bonus.update(*steps)
    steps.obs[0] = 1e6
    with pytest.warns(UserWarning, match="outlier"):
        bonus.update(*steps)


@pytest.mark.parametrize("num_envs", [4, 512])
def test_the_agents_observations_keep_their_scale(num_envs):
    agent = small_agent(spiky(), num_envs=num_envs, buffer_size=8192, warmup_steps=10**6)
    state, metrics = train(agent, 20_000 // num_envs)
    assert metrics.diagnostics["outliers"] > 0 and 0.4 < state.obs_moments.std[0] < 0.8


def test_a_huge_reward_is_reported_and_sets_the_scale_only_while_it_is_replayed():
    env = counter(horizon=1000, reward=lambda state, action: jnp.where(state.time == 9, 1e7, 1.0))
    agent = small_agent(env)
    run = jax.jit(agent.run)
    state, metrics = run(KEY, agent.init(KEY), 128)
    assert metrics.diagnostics["outliers"] == 4
    np.testing.assert_allclose(state.reward_moments.mean, (1e7 + 127) / 128, rtol=1e-3)
    assert run(KEY, state, 128)[0].reward_moments.mean == 1


def test_a_jackpot_is_no_outlier():
    env = Probe(horizon=50, reward=lambda state, action: jnp.where(state.time == 49, 100, -0.03))
    assert train(small_agent(env), 60)[1].diagnostics["outliers"] == 0


@pytest.mark.slow
def test_the_command_tells_of_outliers(tmp_path):
    flags = ["--env", "probes:spiky", "--steps", 4000, "--bonus", "rnd", "--out", tmp_path]
    status, _, err = command("train", *TINY, *flags, "--sac.warmup-steps", 3900)
    assert status == 0 and err.count("far outside its usual scale") == 1
    assert column(tmp_path, "outliers").sum() > 0 and column(tmp_path, "bonus_outliers").sum() > 0
