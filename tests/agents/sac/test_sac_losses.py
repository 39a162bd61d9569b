"""The losses against hand calculations, and the action distributions at their limits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from gymnax.environments import spaces
from hypothesis import given
from hypothesis import strategies as st
from reference import all_finite

from vime_jax import sac
from vime_jax._moments import Moments
from vime_jax.agents._actions import from_space
from vime_jax.agents.sac._learner import Batch, Learner
from vime_jax.agents.sac._rewards import learner_rewards

KEYS = jax.random.split(jax.random.key(0))
ALPHA, GAMMA = 0.3, 0.9


def setup(space, **settings):
    """A linear learner with random weights, and a batch with a terminal and an invalid row."""
    config = sac.Config(hidden_sizes=(), temperature=ALPHA, discount=GAMMA, **settings)
    learner, rng = Learner(config, from_space(space)), np.random.default_rng(0)

    def random(like):
        return jax.tree.map(lambda leaf: 0.3 * rng.normal(size=leaf.shape).astype("f"), like)

    params = jax.eval_shape(lambda: learner.init(KEYS[0], np.zeros(2, "f"))).params
    params = random(params)._replace(log_temperature=np.log(np.float32(ALPHA)))
    x, next_x, reward = random((np.zeros((6, 2)), np.zeros((6, 2)), np.zeros(6)))
    action = learner.actions.uniform(KEYS[0], 6)
    batch = Batch(
        x, action, reward, next_x, np.float32(GAMMA) * (np.arange(6) != 1), np.arange(6) != 4
    )
    return learner, params, random(params.critics), batch


def linear(params, x):
    dense = params["params"]["Dense_0"]
    return x @ np.float64(dense["kernel"]) + np.float64(dense["bias"])[..., None, :]


def check(learner, params, target, batch, q_taken, follow, target_entropy):
    next_q, next_entropy = follow(KEYS[0], target, batch.next_features)
    backup = batch.reward + batch.discount * (next_q + ALPHA * next_entropy)
    q, entropy = follow(KEYS[1], params.critics, batch.features)
    grads, got = jax.jit(jax.grad(learner.loss, has_aux=True))(params, target, KEYS, batch)

    def assert_mean(value, rows):
        np.testing.assert_allclose(value, rows[..., batch.valid].mean(-1), rtol=1e-4, atol=1e-6)

    assert_mean(got["critic_loss"], 0.5 * ((q_taken - backup) ** 2).sum(0))
    assert_mean(got["actor_loss"], -q - ALPHA * entropy)
    assert_mean(grads.log_temperature, entropy - target_entropy)
    # Nothing but the critics' own loss may reach them.
    assert_mean(grads.critics["params"]["Dense_0"]["bias"].sum(-1), q_taken - backup)


@pytest.mark.parametrize(
    ("size", "reduction"), [(1, "min"), (3, "min"), (3, "mean"), (2, "shared")]
)
def test_continuous_losses_by_hand(size, reduction):
    space = spaces.Box(-7.0, 50.0, (size,))
    settings = {"share_rows": False, "twin_reduction": reduction} if reduction != "shared" else {}
    learner, params, target, batch = setup(space, **settings)

    def combine(twins):
        if reduction == "shared":
            return np.concatenate([twins[0, :3], twins[1, 3:]])
        return getattr(np, reduction)(twins, axis=0)

    def q(critics, x, action):
        return linear(critics, np.hstack([x, action]))[..., 0]

    def follow(key, critics, x):
        output = linear(params.actor, x)
        mean, std = output[:, :size], np.exp(-5 + 7 * scipy.special.expit(output[:, size:] + 0.8))
        action = np.float64(learner.actions.sample(key, output.astype("f")))
        density = scipy.stats.norm.logpdf(np.arctanh(action), mean, std) - np.log(1 - action**2)
        return combine(q(critics, x, action)), -density.sum(-1)

    check(
        learner,
        params,
        target,
        batch,
        q(params.critics, batch.features, batch.action),
        follow,
        -size,
    )


def test_discrete_losses_by_hand():
    learner, params, target, batch = setup(spaces.Discrete(3), target_entropy=0.2)

    def follow(key, critics, x):
        probs = scipy.special.softmax(linear(params.actor, x), axis=-1)
        return (probs * linear(critics, x)).sum(-1).mean(0), scipy.stats.entropy(probs, axis=-1)

    q_taken = linear(params.critics, batch.features)[:, np.arange(6), batch.action]
    check(learner, params, target, batch, q_taken, follow, 0.2)


@pytest.mark.parametrize("is_soft_q", [True, False])
def test_soft_q_learning_backs_up_the_soft_maximum_and_leaves_the_actor_alone(is_soft_q):
    learner, params, target, plain = setup(spaces.Discrete(3))
    optimism = is_soft_q * np.random.default_rng(1).random((6, 3), np.float32)
    batch = plain._replace(is_soft_q=np.bool(is_soft_q), next_optimism=optimism)
    gradient = jax.jit(jax.grad(learner.loss, has_aux=True))
    grads, got = gradient(params, target, KEYS, batch)
    assert any(leaf.any() for leaf in jax.tree.leaves(grads.actor)) != is_soft_q
    if not is_soft_q:
        expected = gradient(params, target, KEYS, plain)[1]
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), got, expected)
        return
    next_q = linear(target, batch.next_features).mean(0) + optimism
    backup = batch.reward + batch.discount * ALPHA * scipy.special.logsumexp(next_q / ALPHA, -1)
    q = linear(params.critics, batch.features)
    errors = (q[:, np.arange(6), batch.action] - backup)[:, batch.valid]
    entropy = scipy.stats.entropy(scipy.special.softmax(q.mean(0) / ALPHA, -1), axis=-1)
    np.testing.assert_allclose(got["critic_loss"], 0.5 * (errors**2).sum(0).mean(), rtol=1e-4)
    np.testing.assert_allclose(got["entropy"], entropy[batch.valid].mean(), rtol=1e-4)
    bias_gradient = grads.critics["params"]["Dense_0"]["bias"].sum(-1)
    np.testing.assert_allclose(bias_gradient, errors.mean(-1), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("space", [spaces.Box(-1.0, 1.0, (2,)), spaces.Discrete(4)], ids=str)
def test_losses_and_gradients_are_finite_at_saturation(space):
    learner, params, target, batch = setup(space)
    params.actor["params"]["Dense_0"]["bias"][:] = [50, -50, 500, -500]
    assert all_finite(jax.jit(jax.grad(learner.loss, has_aux=True))(params, target, KEYS, batch))


@given(st.lists(st.floats(-1e3, 1e3, width=32, allow_subnormal=False), min_size=4, max_size=4))
def test_actions_reach_but_never_leave_lopsided_bounds(corners):
    low, high = np.sort(np.float32(corners).reshape(2, 2), axis=0)
    actions = from_space(spaces.Box(low, high, (2,)))
    extremes = actions.to_env(actions.greedy(jnp.array([[-50.0] * 4, [50.0] * 4])))
    assert np.all((low <= extremes) & (extremes <= high))
    np.testing.assert_allclose(extremes, [low, high], atol=2e-4)


def rewards(reward, bonus, **settings):
    reward = jnp.array(reward)
    moments = Moments.empty(1).add(reward[:, None], jnp.ones(len(reward), bool))
    return learner_rewards(sac.Config(**settings), moments, reward, bonus and jnp.array(bonus))


def test_one_policy_is_paid_the_reward_plus_eta_times_the_bonus():
    paid = rewards([1.0, -2.0], [3.0, 5.0], explorer=False, normalize_rewards=False, eta=0.5)
    np.testing.assert_allclose(paid, [[2.5, 0.5]])


def test_the_exploiter_never_sees_the_bonus_and_neither_learner_sees_the_reward_scale():
    paid = rewards([1.0, -2.0], [3.0, 5.0])
    np.testing.assert_array_equal(paid[:1], rewards([1.0, -2.0], None))
    np.testing.assert_allclose(rewards([100.0, -200.0], [3.0, 5.0]), paid, rtol=1e-6)


def test_the_explorer_is_paid_before_any_reward_is_seen():
    exploiter, explorer = rewards([0.0, 0.0], [1.0, 2.0])
    assert not exploiter.any() and explorer[1] > explorer[0]
