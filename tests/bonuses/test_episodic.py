"""Bonuses that remember an episode, alone and in each loop that pays them."""

import ideas
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, counter, small_agent, train
from reference import expected_kl, linear_covariance

import vime_jax as vj
from vime_jax import bonuses
from vime_jax._networks import MLP

RAW = {"hidden_sizes": (4,), "embedding_size": 3, "pool_size": 32, "standardize": False}
ONE = vj.Transition(jnp.zeros(2), jnp.zeros(1), jnp.zeros(2))


def factors(bonus, state, path, ends=()):
    """What one environment's steps through the observations of `path` are multiplied by."""
    memory, found = bonuses.start_episodes(bonus, state, 1), []
    step = jax.jit(bonuses.step_episodes, static_argnums=0)
    for time, obs in enumerate(np.float32(path)):
        batch = vj.Transition(np.zeros((1, 2), "f"), np.zeros((1, 1), "f"), obs[None])
        memory, factor = step(bonus, KEY, state, memory, batch, ended=np.array([time in ends]))
        found.append(factor.item())
    return found


def test_the_abilities_leave_a_triple_and_keep_each_other():
    bonus = ideas.step_in_episode().with_expected_gain(len)
    assert len(bonus) == 3 and bonus.episodic is not None and bonus.expected_gain is len
    assert ideas.counts().episodic is None


def test_vimes_episodic_factor_is_the_mean_kl_of_a_belief_that_resets():
    bonus, places = vj.vime(episodic=True, exact_prior_sigma=3.0), [0, 1, 0, 0, 2, 1, 1, 0, 1]
    one_hots, expected = np.eye(3)[places], []
    for time, phi in enumerate(one_hots):
        earlier = one_hots[0 if time <= 5 else 6 : time]
        expected.append(expected_kl(linear_covariance(earlier, 3.0), phi))
    found = factors(bonus, None, [[place, 0.5] for place in places], ends=[5])
    np.testing.assert_allclose(found, np.divide(expected, expected[0]), rtol=1e-4)
    assert factors(bonus, None, [[1, 1]] * 300)[-1] == pytest.approx(1 / 255 / np.log(10), rel=0.01)


@pytest.mark.parametrize(
    ("env", "is_episodic"), [("probes:Lamp", True), ("Catch-bsuite", False), ("Pendulum-v1", False)]
)
def test_an_experiment_makes_vime_episodic_on_grids_of_categories(env, is_episodic):
    bonus = vj.experiment.make_run(env=env, agent="ppo").agent.bonus
    assert (bonus.episodic is not None) == is_episodic and vj.vime().episodic is None


def test_e3b_is_the_ellipse_of_the_episode_so_far():
    bonus, path = vj.e3b(**RAW, ridge=0.3), np.random.default_rng(0).normal(size=(9, 2))
    state = bonus.init(KEY, ONE)
    features = np.float64(MLP((4,), 3).apply(state.model["encoder"], path))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    expected = []
    for time, phi in enumerate(features):
        earlier = features[0 if time <= 5 else 6 : time]
        expected.append(phi @ np.linalg.inv(0.3 * np.eye(3) + earlier.T @ earlier) @ phi)
    np.testing.assert_allclose(factors(bonus, state, path, ends=[5]), expected, rtol=1e-4)


def test_noveld_pays_the_rise_in_novelty_on_a_first_visit():
    bonus = vj.noveld(**RAW, alpha=0.5, compress=False)
    state = bonus.init(KEY, ONE)
    path = [[0, 0], [1, 0], [0, 0], [1, 0.01], [0, 1], [0, 0]]
    assert factors(bonus, state, path, ends=[4]) == [1, 1, 0, 0, 1, 1]

    steps = vj.Transition(*np.random.default_rng(0).normal(size=(3, 16, 2)).astype("f"))
    steps = steps._replace(action=steps.action[:, :1])
    rnd = vj.rnd(**RAW, compress=False)
    after, before = (rnd.score(KEY, state, steps._replace(next_obs=o)) for o in steps[::-2])
    expected = np.maximum(after - 0.5 * before, 0)
    assert 0 < np.count_nonzero(expected) < 16
    np.testing.assert_allclose(bonus.score(KEY, state, steps), expected, atol=1e-5)


def test_a_factor_applies_to_a_whole_product_and_to_its_own_part_of_a_sum():
    parts, path = (ideas.step_in_episode(), ideas.position()), [[4, 0]] * 3
    product, total = bonuses.product(*parts), bonuses.weighted_sum(*parts, weights=[2, 1])
    assert factors(product, product.init(KEY, ONE), path) == [1, 2, 3]
    paid = (2 + 4) * np.array(factors(total, total.init(KEY, ONE), path))
    np.testing.assert_allclose(paid, 2 * np.arange(1, 4) + 4, rtol=1e-6)


@pytest.mark.parametrize("mode", ["recompute", "store"])
def test_sac_replays_the_factor_that_a_step_earned(mode):
    plain = {"explorer": False, "n_step": 1, "bonus_mode": mode}
    _, metrics = train(small_agent(counter(), ideas.step_in_episode(), **plain), 100, last=100)
    assert metrics.diagnostics["bonus"] == pytest.approx(3, abs=0.1)


def test_a_rollout_holds_the_factor():
    class Reader(ideas.Climber):
        def learn(self, key, learner, rollout):
            return learner, {"error": jnp.abs(rollout.bonus - (rollout.obs[..., 0] - 99)).max()}

    _, metrics = train(Reader(counter(), None, bonus=ideas.step_in_episode()), 15)
    assert metrics.diagnostics["error"] == 0 and metrics.diagnostics["bonus"] == pytest.approx(3)


def test_wrapped_environments_pay_the_factor():
    env, keys, paid = counter(horizon=3), jax.random.split(KEY, 2), []
    reset, step = vj.interop.with_bonus(
        jax.vmap(env.reset),
        jax.vmap(env.step),
        ideas.step_in_episode(),
        1,
        example_action=ONE.action,
    )
    state, step = reset(keys)[1], jax.jit(step)
    for time in range(6):
        _, state, *_, info = step(keys, state, jnp.zeros((2, 1)))
        paid.append(info["bonus"][1])
        if time == 3:
            state = reset(keys, previous=state)[1]
    assert paid == [1, 2, 3, 1, 1, 2]


def test_a_stateful_bonus_keeps_its_episodes_in_its_bytes():
    first, second = (
        vj.interop.StatefulBonus(ideas.step_in_episode(), ONE, num_envs=3) for _ in "12"
    )
    batch = np.zeros((3, 2)), np.zeros((3, 1)), np.zeros((3, 2))
    with pytest.raises(ValueError, match="needs ended="):
        first.update(*batch)
    with pytest.raises(ValueError, match="num_envs=3"):
        first.update(*ONE, ended=False)
    assert first.update(*batch, ended=[False, True, False]).tolist() == [1, 1, 1]
    second.load_bytes(first.to_bytes())
    assert second.update(*batch, ended=[False] * 3).tolist() == second.factor.tolist() == [2, 1, 2]
