"""The model's predictions, on systems whose noise is known."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY

import vime_jax as vj

# The second feature is in other units, and far more precise than the likelihood's floor.
NOISE, OFFSET = np.array([0.3, 20.0]), np.array([0.0, 5e3])
UNITS = np.array([1.0, 100.0])


def system(key, count):
    obs_key, action_key, noise_key = jax.random.split(key, 3)
    x = jax.random.uniform(obs_key, (count, 2), minval=-1)
    action = jax.random.uniform(action_key, (count, 1), minval=-1)
    obs = OFFSET + UNITS * x
    mean = obs + jnp.hstack([jnp.sin(2 * x[:, 1:]), 400 * action])
    return vj.Transition(obs, action, mean + NOISE * jax.random.normal(noise_key, x.shape)), mean


@functools.cache
def fitted(count, **settings):
    bonus = vj.vime(exact=False, fit_steps=3000, pool_size=count, **settings)
    batch, _ = system(KEY, count)
    return bonus, bonus.update(KEY, bonus.init(KEY, jax.tree.map(lambda x: x[0], batch)), batch)[0]


def predict(bonus, state, obs, action, **options):
    return jax.jit(functools.partial(vj.predict, KEY, bonus, **options))(state, obs, action)


@pytest.mark.slow
def test_the_noise_is_the_worlds_and_the_mean_is_near_the_truth():
    fresh, truth = system(jax.random.key(1), 4000)
    mean, _, noise = predict(*fitted(8000), fresh.obs, fresh.action)
    np.testing.assert_allclose(np.sqrt(noise.mean(axis=0)), NOISE, rtol=0.15)
    assert np.all(np.sqrt(np.mean((mean - truth) ** 2, axis=0)) < NOISE / 2)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"likelihood": "fixed-gaussian"}])
def test_nine_in_ten_fresh_outcomes_lie_in_the_interval_for_that_share(settings):
    fresh, _ = system(jax.random.key(1), 4000)
    mean, model, noise = predict(*fitted(8000, **settings), fresh.obs, fresh.action)
    is_inside = np.abs(fresh.next_obs - mean) < 1.645 * np.sqrt(model + noise)
    np.testing.assert_allclose(is_inside.mean(axis=0), 0.9, atol=0.05)


@pytest.mark.slow
def test_the_model_is_unsure_far_from_its_data():
    near, _ = system(jax.random.key(1), 200)
    obs = jnp.stack([near.obs, near.obs + 6 * UNITS])
    variance = predict(*fitted(8000), obs, jnp.stack([near.action] * 2)).model_variance
    assert np.all(variance[1].mean(axis=0) > 5 * variance[0].mean(axis=0))


def test_a_prediction_is_shaped_like_the_observation_and_rows_stay_apart():
    bonus = vj.vime(num_actions=3, hidden_sizes=(), pool_size=8, predict_change=False)
    obs = {"a": np.ones((4, 5, 2, 3), "f"), "b": np.ones((4, 5), "f")}
    one = jax.tree.map(lambda leaf: leaf[0, 0], obs)
    state, action = bonus.init(KEY, vj.Transition(one, 0, one)), np.zeros((4, 5), int)
    action[2, 1] = 7
    mean, model, _ = predict(bonus, state, obs, action, samples=0)
    assert jax.tree.map(np.shape, mean) == jax.tree.map(np.shape, obs)
    assert np.argwhere(np.isnan(mean["b"])).tolist() == [[2, 1]] and model["b"][0, 0] == 0


@pytest.mark.parametrize(
    ("bonus", "obs", "message"),
    [
        (vj.rnd(), np.zeros(2), "needs a vime"),
        (vj.vime(likelihood="bernoulli"), np.zeros(2), "needs the likelihood gaussian"),
        (vj.vime(), np.zeros((32, 32, 3), np.uint8), "encoding_size=0"),
    ],
)
def test_a_model_that_cannot_predict_says_why(bonus, obs, message):
    state = jax.eval_shape(bonus.init, KEY, vj.Transition(obs, np.zeros(1), obs))
    with pytest.raises(ValueError, match=message):
        vj.predict(KEY, bonus, state, obs, np.zeros(1))
