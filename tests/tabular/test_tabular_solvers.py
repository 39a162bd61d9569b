"""Soft value iteration, inverse RL, the Dirichlet gain, the ready MDPs, and SAC against them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY, small_agent, train
from reference import random_mdp

from vime_jax import tabular


def soft_q(mdp, discount, alpha):
    """The root of the soft Bellman equation, by SciPy's solver."""

    def backed_up(v):
        return mdp.reward + discount * mdp.transition @ v

    def residual(v):
        return v - alpha * scipy.special.logsumexp(backed_up(v) / alpha, axis=1)

    return backed_up(scipy.optimize.fsolve(residual, np.zeros(len(mdp.initial)), xtol=1e-10))


@given(st.integers(0, 2**16), st.floats(0, 0.95), st.floats(0.1, 2))
def test_soft_value_iteration_finds_the_fixed_point(seed, discount, alpha):
    mdp = random_mdp(seed, 4, 3)
    got = tabular.soft_value_iteration(mdp, discount, alpha)
    np.testing.assert_allclose(got.q, soft_q(mdp, discount, alpha), atol=3e-4)


def test_the_error_bounds_an_early_stop_and_the_gradient_is_the_discounted_visitation():
    mdp = random_mdp(0, 4, 3)
    exact, rough = (tabular.soft_value_iteration(mdp, 0.9, tolerance=t) for t in (1e-6, 0.5))
    assert 0.01 < np.abs(rough.v - exact.v).max() <= 1.001 * rough.error <= 0.5

    def value(reward):
        return mdp.initial @ tabular.soft_value_iteration(mdp._replace(reward=reward), 0.9).v

    chain = np.einsum("sa,san->sn", exact.policy, mdp.transition)
    visits = np.linalg.solve(np.eye(4) - 0.9 * chain.T, mdp.initial)
    np.testing.assert_allclose(
        jax.jit(jax.grad(value))(mdp.reward), visits[:, None] * exact.policy, rtol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("n_step", [1, 4])
def test_discrete_sac_converges_to_soft_value_iteration(n_step):
    mdp = random_mdp(3, 4, 3)
    agent = small_agent(
        tabular.to_gymnax(mdp, horizon=7),
        num_envs=64,
        hidden_sizes=(),
        batch_size=256,
        buffer_size=2**18,
        discount=0.8,
        n_step=n_step,
        temperature=1.0,
        auto_temperature=False,
        normalize_rewards=False,
        normalize_observations=False,
        learning_rate=0.003,
    )
    learner = jax.tree.map(lambda leaf: leaf[0], train(agent, 6000)[0].learners)
    q = agent._learner.critics.apply(learner.target_critics, np.eye(4)).mean(axis=0)
    policy = jax.nn.softmax(agent._learner.actor.apply(learner.average_actor, np.eye(4)))
    exact = tabular.soft_value_iteration(mdp, 0.8, 1.0)
    np.testing.assert_allclose(q, exact.q, atol=0.06)
    np.testing.assert_allclose(policy, exact.policy, atol=0.02)


def test_inverse_rl_matches_the_demonstrators_visitation_and_policy():
    mdp = random_mdp(0, 5, 3)
    policy = tabular.backward(mdp, 6).policy
    demonstrations = tabular.sample_policy(KEY, mdp, policy, count=20_000)
    fit = tabular.inverse_rl(mdp._replace(reward=np.zeros((5, 3))), demonstrations)
    np.testing.assert_allclose(fit.policy, policy, atol=0.02)
    counts = np.zeros((5, 3))
    np.add.at(counts, tuple(demonstrations), 1 / 20_000)
    visits = (tabular.occupancy(mdp, fit.policy)[..., None] * fit.policy).sum(axis=0)
    np.testing.assert_allclose(visits, counts, atol=0.02)


def test_inverse_rl_recovers_the_weights_of_features():
    features, weights = np.random.default_rng(0).normal(size=(5, 3, 2)) * [1, 100], [0.7, -0.004]
    mdp = random_mdp(0, 5, 3)._replace(reward=features @ weights)
    policy = tabular.backward(mdp, 6, 0.5).policy
    visitation = tabular.occupancy(mdp, policy)[..., None] * policy
    fit = tabular.inverse_rl(mdp, visitation, 0.5, features=features)
    np.testing.assert_allclose(fit.weights, weights, rtol=0.01)


@given(st.lists(st.floats(0.01, 1e4), min_size=3, max_size=3))
def test_the_dirichlet_gain_is_the_textbook_kl(concentration):
    before, expected = np.float64(np.float32(concentration)), []
    for after in before + np.eye(3):
        # log Γ(c + 1) − log Γ(c) = log c, which spares a difference of huge numbers.
        normalisers = np.log(before.sum()) - (after - before) @ np.log(before)
        logs = scipy.special.digamma(after) - scipy.special.digamma(after.sum())
        expected.append(normalisers + (after - before) @ logs)
    np.testing.assert_allclose(tabular.dirichlet_gain(before), expected, rtol=2e-3, atol=2e-7)


def test_the_expected_gain_is_the_expected_fall_in_entropy():
    before = np.array([0.5, 2.0, 9.0])
    after = [scipy.stats.dirichlet.entropy(before + seen) for seen in np.eye(3)]
    fall = scipy.stats.dirichlet.entropy(before) - before @ after / before.sum()
    np.testing.assert_allclose(tabular.expected_dirichlet_gain(before), fall, rtol=1e-4)


def test_the_gridworld_slips_sideways_stops_at_walls_and_keeps_its_goal():
    mdp = tabular.gridworld("S.G\n.#X", slip=0.2)
    np.testing.assert_allclose(mdp.transition[0, 1], [0.1, 0.8, 0, 0.1, 0, 0])
    np.testing.assert_allclose(mdp.transition[1, 2], [0.1, 0.8, 0.1, 0, 0, 0])
    assert np.all(mdp.transition[2, :, 2] == 1) and mdp.initial[0] == 1
    assert mdp.reward[:, 0].tolist() == [0, 0, 1, 0, 0, -1]
    typed = tabular.gridworld("\ufeff\r\n  S . G \r\n  . # X\r\n\r\n", slip=0.2, sparse=True)
    np.testing.assert_allclose(*(tabular.backward(m, 5).q for m in (mdp, typed)), rtol=1e-5)
    for layout, message in (("S.\nG", "equally long"), ("S?", "holds '\\?'")):
        with pytest.raises(ValueError, match=message):
            tabular.gridworld(layout)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_chain_as_an_environment_slips_as_often_as_it_should(sparse):
    env = tabular.to_gymnax(tabular.chain(4, slip=0.3, sparse=sparse), horizon=1)
    step = jax.jit(jax.vmap(env.step, (0, None, None)))
    *_, truncated, info = step(jax.random.split(KEY, 10_000), env.reset(KEY)[1], jnp.int32(1))
    np.testing.assert_allclose(info["final_observation"].mean(0), [0.3, 0.7, 0, 0], atol=0.02)
    assert truncated.all()
