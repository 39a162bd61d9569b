"""The exact beliefs against Bayes's rule and a brute-force KL."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import expected_kl, linear_covariance

from vime_jax import bnn
from vime_jax.bnn import _linear
from vime_jax.bonuses._counts import FlagCounts
from vime_jax.bonuses._fourier import FourierFeatures

update = jax.jit(bnn.linear_update)


@given(st.integers(0, 2**16), st.sampled_from([1, 3, 20]), st.floats(0.1, 10))
def test_updates_in_batches_of_any_size_give_the_posterior_of_bayes_rule(seed, rows, sigma):
    batches = np.random.default_rng(seed).normal(size=(3, rows, 8)).astype("f")
    belief = bnn.linear_prior(8, sigma)
    for batch in batches:
        belief = update(belief, batch)
    expected = linear_covariance(batches.reshape(-1, 8), sigma)
    np.testing.assert_allclose(belief.root @ belief.root.T, expected, atol=2e-4 * expected.max())


@pytest.mark.parametrize("divide", [_linear._divide, _linear._divide_in_blocks])
@pytest.mark.parametrize("size", [5, 32, 41])
def test_every_platforms_solve_equals_numpys(divide, size):
    rows, columns = np.random.default_rng(size).normal(size=(2, size, size))
    matrix = rows @ rows.T + np.eye(size)
    expected = np.linalg.solve(np.linalg.cholesky(matrix), columns)
    np.testing.assert_allclose(jax.jit(divide)(matrix, columns), expected, atol=1e-5)


@given(st.integers(0, 2**16), st.floats(0.1, 10))
def test_the_expected_gain_is_the_mean_kl_from_prior_to_posterior(seed, sigma):
    seen, probes = np.random.default_rng(seed).normal(size=(2, 6, 4)).astype("f")
    gains = bnn.expected_gain(update(bnn.linear_prior(4, sigma), seen), probes.reshape(2, 3, 4))
    expected = [expected_kl(linear_covariance(seen, sigma), probe) for probe in probes]
    np.testing.assert_allclose(gains, np.reshape(expected, (2, 3)), rtol=1e-3)


@pytest.mark.parametrize("rows", [2, 16])
def test_rows_of_zeros_teach_nothing(rows):
    belief = update(bnn.linear_prior(8), np.random.default_rng(0).normal(size=(5, 8)).astype("f"))
    np.testing.assert_array_equal(update(belief, np.zeros((rows, 8), "f")).root, belief.root)


@pytest.mark.parametrize("rows", [1, 8])
def test_masked_rows_teach_nothing_even_if_they_hold_nan(rows):
    features = np.random.default_rng(0).normal(size=(2, rows, 8)).astype("f")
    features[1] = np.nan
    belief = update(bnn.linear_prior(8), features, np.isfinite(features).all(axis=-1))
    expected = linear_covariance(features[0], 1.0)
    np.testing.assert_allclose(belief.root @ belief.root.T, expected, atol=1e-5)


def test_a_mask_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"mask must have shape \(2, 3\), got \(3, 2\)"):
        bnn.linear_update(bnn.linear_prior(4), jnp.ones((2, 3, 4)), jnp.ones((3, 2), bool))


@pytest.mark.parametrize("rows", [16, 2**17])
def test_float32_stays_accurate_on_many_nearly_equal_rows(rows):
    features = FourierFeatures.draw(jax.random.key(0), inputs=3, count=128)
    x = np.random.default_rng(0).normal(size=(2**17 + 64, 3)).astype("f")
    x[: 2**17] *= 0.1
    seen, probes = np.split(np.asarray(features(x[:, :2], x[:, 2:])), [2**17])
    probes = np.concatenate([probes, seen[:64]])
    belief, _ = jax.lax.scan(
        lambda belief, batch: (bnn.linear_update(belief, batch), None),
        bnn.linear_prior(128, 3.0),
        seen.reshape(-1, rows, 128),
    )
    variances = np.sum(probes @ linear_covariance(seen, 3.0) * probes, axis=1)
    np.testing.assert_allclose(
        bnn.expected_gain(belief, probes), np.log1p(variances) / 2, rtol=0.05
    )


def test_a_vague_prior_and_a_huge_batch_leave_a_usable_belief():
    row = np.full(8, 0.3, "f")
    belief = update(bnn.linear_prior(8, 1e3), np.tile(row, (100_000, 1)))
    assert bnn.expected_gain(belief, row) < 1e-3 < 1 < bnn.expected_gain(belief, np.eye(8)[0])


def test_features_of_the_wrong_width_are_named():
    for function in (bnn.expected_gain, bnn.linear_update):
        with pytest.raises(ValueError, match=r"features must have shape \[\.\.\., 4\]"):
            function(bnn.linear_prior(4), jnp.ones((2, 5)))


def test_fourier_features_approach_the_gaussian_kernel():
    features = FourierFeatures.draw(jax.random.key(0), inputs=3, count=40_000)
    features = features._replace(centre=jnp.full(3, 5.0), scale=jnp.array([0.5, 1.0, 0.0]))
    x = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
    phi = features(x[:, :2], x[:, 2:])
    distances = np.sum(((x[:, None] - x) * features.scale) ** 2, axis=-1)
    np.testing.assert_allclose(phi @ phi.T, np.exp(-distances / 2), atol=0.02)


@given(st.integers(0, 2**16), st.floats(0.5, 10))
def test_the_flags_gain_is_the_mean_kl_of_their_model(seed, sigma):
    rng = np.random.default_rng(seed)
    # Two flags, of which both may be on, and a channel that takes many values.
    obs = np.float32(rng.integers(2, size=(12, 3)) * [1, -7, 0] + [0, 0, 1] * rng.random((12, 1)))
    action = np.eye(2, dtype="f")[rng.integers(2, size=12)]
    flags = FlagCounts.empty(3, 2).add(obs[:4], action[:4]).add(obs[4:9], action[4:9])

    def observations(row):
        """One for each flag that is on, of the mean that belongs to it and the action."""
        return [np.kron(np.eye(2)[flag], action[row]) for flag in np.flatnonzero(obs[row, :2])]

    seen = np.reshape([phi for row in range(9) for phi in observations(row)], (-1, 4))
    covariance = linear_covariance(seen, sigma)
    expected = [sum(expected_kl(covariance, phi) for phi in observations(r)) for r in range(12)]
    np.testing.assert_allclose(flags.gain(obs, action, sigma), expected, rtol=1e-4)
