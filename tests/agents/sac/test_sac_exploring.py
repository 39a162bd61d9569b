"""What the explorer replays, what it is paid for, and how it uses an expected gain."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from probes import KEY, Probe, counter, small_agent, spy_bonus, train
from reference import assert_trees_equal

import vime_jax as vj
from vime_jax.agents.sac import _first_reward, _focus
from vime_jax.config._experiment import resolve
from vime_jax.experiment._task import Task

MANY = 20_000
RAW = {
    "normalize_observations": False,
    "normalize_rewards": False,
    "eta": 1.0,
    "explorer_discount_power": 1.0,
}
NO_ENTROPY = {"temperature": 0.0, "auto_temperature": False}


def batches(env, bonus, iterations, **settings):
    """A large batch for each learner, from a buffer that a counter has filled."""
    settings = (
        {"buffer_size": MANY, "hidden_sizes": (), "explorer_n_step": None}
        | RAW
        | NO_ENTROPY
        | settings
    )
    state, _ = train(small_agent(env, bonus, **settings), iterations)
    wide = small_agent(env, bonus, **settings | {"batch_size": MANY})
    return jax.jit(wide._batches(state.envs).draw)(jax.random.split(KEY), state).batches


def shares(features):
    """How often each step of the counter was drawn."""
    return np.bincount(np.int32(features[:, 0] - 100)) / len(features)


@pytest.mark.parametrize(
    ("mode", "steps"), [("each", range(4)), ("sampled", range(4)), ("first", [0] * 4)]
)
def test_a_window_is_paid_the_bonus_of_its_own_steps_on_average(mode, steps):
    squares = spy_bonus(lambda state, t: (t.obs[..., 0] - 100) ** 2)
    env = counter(horizon=9, reward=lambda state, action: 0.0)
    drawn = batches(env, squares, 4, n_step=4, discount=0.5, window_bonus=mode)
    is_whole = drawn.discount[1] == 0.5**4
    expected = sum(0.5**offset * step**2 for offset, step in enumerate(steps))
    np.testing.assert_allclose(drawn.reward[1][is_whole].mean(), expected, atol=0.1)


@pytest.mark.parametrize(("targets", "first_long"), [("one-step", 105), ("n-step", 100)])
def test_a_window_does_not_follow_the_random_actions_of_the_warm_up(targets, first_long):
    drawn = batches(counter(horizon=99), None, 20, warmup_steps=20, warmup_targets=targets)
    starts, lengths = drawn.features[0, :, 0], (drawn.next_features - drawn.features)[0, :, 0]
    np.testing.assert_array_equal(lengths, np.where(starts >= first_long, 8, 1))


def test_the_explorer_replays_its_latest_steps_and_the_exploiter_all_alike():
    drawn = batches(counter(horizon=999), spy_bonus(), 101, n_step=2, recent_share=0.5)
    exploiter, explorer = map(shares, drawn.features)
    span = _focus._RECENT_ITERATIONS
    np.testing.assert_allclose(exploiter, 0.01, atol=0.003)
    np.testing.assert_allclose(explorer[:-span], 0.005, atol=0.002)
    np.testing.assert_allclose(explorer[-span:], 0.005 + 0.5 / span, rtol=0.2)
    # Only the explorer's own windows are two steps long.
    assert np.all((drawn.next_features - drawn.features)[1, : MANY // 2] == 2)


@pytest.mark.parametrize("exponent", [0.0, 1.0, 2.0])
def test_steps_are_replayed_by_their_bonus(exponent):
    odd_is_double = spy_bonus(lambda state, t: 1 + t.obs[..., 0] % 2)
    settings = {"n_step": 1, "prioritize": True, "priority_exponent": exponent}
    drawn = batches(counter(horizon=2), odd_is_double, 50, **settings)
    np.testing.assert_allclose(shares(drawn.features[1])[1], 1 / (1 + 0.5**exponent), atol=0.02)


def test_a_priority_follows_the_bonus_when_its_step_is_replayed():
    fading = spy_bonus(lambda state, t: jnp.full(t.obs.shape[:-1], 1 + 9 * (state["updates"] < 5)))
    state, _ = train(small_agent(Probe(), fading, n_step=1, prioritize=True), 60)
    np.testing.assert_array_equal(state.buffer["priorities"], 0)


def test_no_window_crosses_the_newest_step_of_a_full_ring():
    settings = {"buffer_size": 60, "n_step": 4, "recent_share": 0.4, "prioritize": True}
    agent = small_agent(counter(horizon=999), spy_bonus(), num_envs=3, **settings)
    state, _ = train(agent, 47)
    focus = agent._batches(state.envs).focus
    starts = jax.vmap(focus.choose, (0, None))(jax.random.split(KEY, 50), state.buffer)
    starts = jax.tree.map(jnp.ravel, starts)
    times = focus.replay.read(state.buffer, starts).obs[..., 0] - 100
    assert np.all(np.diff(times) == 1) and set(times[:, 0].tolist()) == set(range(27, 44))


def rewarded_once(step):
    return counter(
        horizon=99_999, reward=lambda state, action: state.time == step, space=spaces.Discrete(2)
    )


def exploiter_shares(rewarded_step, iterations, **settings):
    env = rewarded_once(rewarded_step)
    return shares(batches(env, spy_bonus(), iterations, n_step=2, **settings).features[0])


def test_the_exploiter_replays_the_way_to_a_late_first_reward():
    steps = _first_reward._PATH_STEPS
    is_on_path = (np.arange(200) > 150 - steps) & (np.arange(200) <= 150)
    expected = 0.75 / 200 + 0.25 / steps * is_on_path
    np.testing.assert_allclose(exploiter_shares(150, 201), expected, atol=0.0019)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rewarded_step", "iterations", "settings"),
    [
        (150, 201, {"replay_first_reward": False}),
        (40, 201, {}),
        (300, 201, {}),
        (70, 80 + _first_reward._ITERATIONS_REPLAYED, {}),
    ],
    ids=["turned off", "found at once", "not found", "found long ago"],
)
def test_otherwise_the_exploiter_replays_all_alike(rewarded_step, iterations, settings):
    drawn = exploiter_shares(rewarded_step, iterations, **settings)
    assert drawn.max() < 1 / iterations + 0.002


def test_a_first_reward_that_has_left_the_buffer_is_not_looked_for():
    agent = small_agent(
        rewarded_once(70), spy_bonus(), num_envs=2, buffer_size=200, n_step=2, **RAW
    )
    state, _ = train(agent, 250)
    replay = agent._batches(state.envs).replay
    windows = replay.sample(KEY, state.buffer)
    assert_trees_equal(_first_reward.with_path(KEY, replay, state, windows), windows)


@pytest.mark.parametrize(
    ("space", "foresees", "is_focused"),
    [(spaces.Discrete(2), False, True), (spaces.Discrete(2), True, False), (None, False, False)],
)
def test_by_default_only_soft_q_without_optimism_favours_its_latest_steps(
    space, foresees, is_focused
):
    bonus = foreseeing([0.0, 0.0]) if foresees else spy_bonus()
    drawn = batches(counter(horizon=999, space=space), bonus, 101, n_step=2)
    latest = shares(drawn.features[1])[-_focus._RECENT_ITERATIONS :].sum()
    np.testing.assert_allclose(latest, 0.4 + 0.6 * 0.16 if is_focused else 0.16, atol=0.02)


@pytest.mark.parametrize(("soft_q", "longest"), [(True, 1), (False, 3)])
def test_a_discrete_explorer_takes_one_step_targets(soft_q, longest):
    env = counter(horizon=99, space=spaces.Discrete(2))
    drawn = batches(env, spy_bonus(), 20, soft_q=soft_q, explorer_n_step=3)
    lengths = (drawn.next_features - drawn.features)[..., 0]
    assert lengths.max(axis=1).tolist() == [8, longest]


def foreseeing(gains):
    """Pays nothing, but expects `gains` of the actions."""
    bonus = spy_bonus(lambda state, t: jnp.zeros(t.action.shape))
    return bonus.with_expected_gain(lambda key, state, obs, action: jnp.asarray(gains)[action])


@pytest.mark.parametrize("expected_gain", [True, False])
def test_the_explorer_acts_on_the_expected_gain_and_the_exploiter_does_not(expected_gain):
    env = Probe(horizon=1, reward=lambda state, action: action, space=spaces.Discrete(2))
    settings = RAW | NO_ENTROPY | {"temperature": 0.5, "learning_rate": 0.0}
    agent = small_agent(env, foreseeing([0.0, 1.0]), 64, expected_gain=expected_gain, **settings)
    _, metrics = train(agent, 200)
    share = jax.nn.sigmoid(1 / 0.5) if expected_gain else 0.5
    np.testing.assert_allclose(
        [metrics.episode_return, metrics.explorer_return], [0.5, share], atol=0.02
    )


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "steps"), [(0.5, 0.5**2), (1.2, 1.2**2), (1.5, 2)])
def test_the_explorer_hopes_for_a_gain_for_at_most_its_horizon(gain, steps):
    env = Probe(horizon=1, reward=lambda state, action: 0.0, space=spaces.Discrete(2))
    settings = RAW | NO_ENTROPY | {"discount": 0.5, "learning_rate": 0.01, "target_rate": 0.2}
    _, metrics = train(small_agent(env, foreseeing([0.1, gain]), **settings), 1000, last=50)
    # Q = γ (Q + optimism), for the action that is expected to pay more.
    values = [metrics.diagnostics[name] for name in ("q", "explorer_q")]
    np.testing.assert_allclose(values, [0, steps * gain], atol=0.02)


def test_an_expected_gain_of_the_wrong_shape_is_named():
    bonus = spy_bonus().with_expected_gain(lambda key, state, obs, action: obs)
    with pytest.raises(ValueError, match=r"expected_gain must have shape \(4,\)"):
        jax.eval_shape(lambda: train(small_agent(Probe(space=spaces.Discrete(2)), bonus), 1))


@pytest.mark.slow
def test_packing_booleans_shrinks_the_buffer_and_changes_nothing_else():
    def observe(x):
        return {"grid": (jnp.arange(70) % 7 == x).reshape(7, 10), "x": x, "flag": x > 2}

    def trained(pack):
        env = Probe(move=lambda state, action: state.x + 1, observe=observe)
        bonus = vj.rnd(hidden_sizes=(), pool_size=64)
        agent = small_agent(env, bonus, pack_booleans=pack, store_once=False)
        state, _ = train(agent, 12)
        size = sum(ring.nbytes for ring in state.buffer["experience"].values())
        return size, (state.learners, agent.visited(KEY, state, 9))

    (packed_size, packed), (plain_size, plain) = trained(True), trained(False)
    assert plain_size - packed_size == 512 * 2 * (70 - 3 * 4)
    assert_trees_equal(packed[1], plain[1])
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), packed[0], plain[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "DeepSea-bsuite",
        "Catch-bsuite",
        "Asterix-MinAtar",
        "Breakout-MinAtar",
        "Freeway-MinAtar",
        "SpaceInvaders-MinAtar",
    ],
)
def test_the_grids_that_the_runner_packs_lose_nothing_as_booleans(name):
    def observations(pack):
        env, params = Task(resolve({"env": name, "sac.pack_booleans": pack})).environment(0, {})

        def step(state, key):
            obs, state, *_, info = env.step(
                key, state, env.action_space(params).sample(key), params
            )
            return state, (obs, info["final_observation"])

        return jax.lax.scan(step, env.reset(KEY, params)[1], jax.random.split(KEY, 300))[1]

    packed, plain = observations(True), observations(False)
    assert packed[0].dtype == packed[1].dtype == bool != plain[0].dtype
    np.testing.assert_array_equal(np.float32(packed), plain)


@pytest.mark.slow
def test_the_defaults_solve_a_deep_sea_that_random_actions_would_not(tmp_path, monkeypatch):
    # This run is long enough to repay the runner's own optimisation, which the tests' flags forbid.
    monkeypatch.setenv("XLA_FLAGS", "")
    # 2,000 episodes, of which a random policy wins one in 16,384.
    settings = {"env": "DeepSea-bsuite", "env_args": {"size": 14}, "steps": 28_000, "seed": 1000}
    (run,) = vj.experiment.train(**settings, log_points=1, out=tmp_path).summary["runs"]
    assert run["eval_return"] > 0.9
