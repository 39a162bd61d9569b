"""Advantages and their units, against sums taken by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from hypothesis import given
from hypothesis import strategies as st

from vime_jax._moments import Moments
from vime_jax.agents._actions import from_space
from vime_jax.agents.ppo._returns import ReturnScale, advantages, standardized
from vime_jax.agents.ppo._settling import Average, leads


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    ones, ended = np.ones((2, 2, 1), "f"), np.array([[True, True], [False, False]])
    result = advantages(
        ones,
        2 * ones,
        10 * ones,
        terminated=np.array([[True, False], [False, False]]),
        ended=ended,
        valid=np.ones((2, 2), bool),
        discount=jnp.array([0.5]),
        gae_lambda=1.0,
    )
    assert result[..., 0].tolist() == [[1 - 2, 1 + 5 - 2], [4, 4]]


@given(st.integers(0, 2**16), st.floats(0, 1))
def test_each_head_sums_its_own_discounted_errors_up_to_the_end_of_the_episode(seed, gae_lambda):
    rng, discount = np.random.default_rng(seed), np.float32([0.9, 0.5])
    reward, value, next_value = rng.normal(size=(3, 6, 3, 2)).astype("f")
    ended, valid = rng.random((6, 3)) < 0.3, rng.random((6, 3)) < 0.9
    terminated = ended & (rng.random((6, 3)) < 0.5)
    expected = np.zeros_like(reward)
    for start, env in np.ndindex(6, 3):
        for time in range(start, 6):
            if not valid[time, env]:
                break
            future = 0 if terminated[time, env] else discount * next_value[time, env]
            error = reward[time, env] + future - value[time, env]
            expected[start, env] += (discount * gae_lambda) ** (time - start) * error
            if ended[time, env]:
                break
    flags = {"terminated": terminated, "ended": ended, "valid": valid}
    result = advantages(
        reward, value, next_value, **flags, discount=discount, gae_lambda=gae_lambda
    )
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_the_scale_waits_for_a_reward_and_outlives_an_outlier():
    valid, scale = jnp.ones(4, bool), ReturnScale.empty(1)
    assert scale.add(jnp.zeros((4, 1)), valid).size == 1
    for size in [0, 300.0, 0, 300.0]:
        scale = scale.add(jnp.full((4, 1), size), valid)
    assert scale.size == pytest.approx(300)
    assert scale.add(jnp.full((4, 1), 1e12), valid).size < 3000


def test_a_constant_standardises_to_nothing():
    valid = jnp.array([True, True, True, False])
    assert not standardized(jnp.array([0.7, 0.7, 0.7, 9.0]), valid).any()
    result = standardized(jnp.array([1.0, 2.0, 3.0, 9.0]), valid)
    np.testing.assert_allclose(result, [-(1.5**0.5), 0, 1.5**0.5, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("seen", "means", "variance", "is_due"),
    [(8, [0, 1], 0.1, True), (8, [0, 1], 9, False), (8, [1, 0], 0, False), (0, [0, 1], 0, False)],
)
def test_only_a_clear_lead_hands_over(seen, means, variance, is_due):
    exploiter, explorer = (earning(mean, variance, seen) for mean in means)
    assert leads(explorer, exploiter) == is_due


def earning(mean, variance=1.0, seen=8):
    return Moments(jnp.float32(seen), jnp.float32([mean]), jnp.float32([variance]))


def test_the_evaluated_weights_wait_out_a_slump():
    average = Average.start(jnp.float32(0), None)
    for weight, returns, held in [
        (4.0, earning(10), 2),
        (4.0, earning(9.5), 3),
        (-3.0, earning(8), 3),
        (0.0, earning(8, variance=100), 3),
        (10.0, earning(12), 5),
        (100.0, earning(10), 5),
    ]:
        average = average.add(weight, None, returns, 0.5)
        assert average.held == (held, None)


@pytest.mark.parametrize("output", [(0.5, -5.0), (0.5, 0.0), (2.0, 0.0), (-3.0, 2.0)])
def test_the_deterministic_action_is_the_mean_of_the_sampled_ones(output):
    actions = from_space(spaces.Box(-1.0, 1.0, (1,)), by_mean=True)
    sampled = actions.sample(jax.random.key(0), jnp.tile(jnp.array(output), (100_000, 1)))
    np.testing.assert_allclose(actions.greedy(jnp.array(output)), sampled.mean(), atol=0.03)
