"""The forward pass, the KL, the Fisher and the likelihoods."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from reference import random_problem

from vime_jax import bnn

kl = jax.jit(bnn.kl)


def test_forward_has_the_distribution_of_sampled_weights():
    posterior, x, _, _ = random_problem((3, 8, 2), 2, sigma=0.5)
    draws, rng = 20_000, np.random.default_rng(0)
    expected = np.asarray(x)
    for depth, layer in enumerate(posterior):
        w = rng.normal(layer.w_mu, np.logaddexp(0, layer.w_rho), (draws, *layer.w_mu.shape))
        b = rng.normal(layer.b_mu, np.logaddexp(0, layer.b_rho), (draws, 1, *layer.b_mu.shape))
        expected = (np.maximum(expected, 0) if depth else expected) @ w + b

    output = bnn.forward(posterior, x, bnn.sample_noise(jax.random.key(0), posterior, 2, draws))
    assert output.shape == (draws, 2, 2)
    assert scipy.stats.ks_2samp(np.asarray(output), expected).statistic.max() < 0.02


@pytest.mark.parametrize(("noise_rows", "same"), [(1, True), (2, False)])
def test_noise_is_shared_or_per_example(noise_rows, same):
    posterior = random_problem((3, 8, 2), 2)[0]
    noise = bnn.sample_noise(jax.random.key(0), posterior, noise_rows)
    output = bnn.forward(posterior, jnp.ones((2, 3)), noise)
    assert np.allclose(output[0, 0], output[0, 1]) == same


@given(
    sigma=st.sampled_from([1e-5, 1e-2, 0.5, 5.0]),
    log_step=st.floats(-5, 0.7),
    moves_mu=st.booleans(),
    seed=st.integers(0, 99),
)
def test_kl_is_accurate_in_float32_for_steps_of_any_size(sigma, log_step, moves_mu, seed):
    p = random_problem((4, 8, 2), 1, sigma=sigma, seed=seed)[0]
    rng = np.random.default_rng(seed)

    def nudge(leaf, scale):
        return (np.asarray(leaf) + scale * 10**log_step * rng.normal(size=leaf.shape)).astype("f")

    scales = (sigma * moves_mu, 1) * 2
    q = tuple(bnn.Layer(*map(nudge, layer, scales)) for layer in p)
    np.testing.assert_allclose(kl(q, p), reference.kl(q, p), rtol=2e-5)


def test_kl_by_hand_and_at_zero():
    like = bnn.init(jax.random.key(0), (1, 1))
    q = (bnn.prior(like, 1.0)[0]._replace(w_mu=jnp.full((1, 1), 3.0)),)
    # Two parameters with σ = 1 against σ₀ = 2, one of them 3 from the prior's mean.
    expected = 2 * (np.log(2) + 1 / 8 - 1 / 2) + 9 / 8
    np.testing.assert_allclose(kl(q, bnn.prior(like, 2.0)), expected, rtol=1e-6)
    assert kl(q, q) == 0


def test_kl_gradient_is_finite_far_from_the_prior():
    narrow, wide = (bnn.init(jax.random.key(0), (2, 2), sigma) for sigma in (1e-8, 200.0))
    for q, p in ((narrow, wide), (wide, bnn.prior(wide))):
        assert reference.all_finite(jax.jit(jax.grad(bnn.kl))(q, p))


@pytest.mark.parametrize("sigma", [1e-5, 0.05, 5.0])
def test_fisher_is_the_hessian_of_the_kl(sigma):
    posterior = random_problem((2, 3, 2), 1, sigma=sigma)[0]
    flat, unflatten = ravel_pytree(posterior)
    hessian = jax.jit(jax.hessian(lambda v: bnn.kl(unflatten(v), posterior)))(flat)
    np.testing.assert_allclose(hessian, np.diag(ravel_pytree(bnn.fisher(posterior))[0]), rtol=1e-5)


def test_gaussians_match_scipy():
    output, y = jnp.array([[[0.5, -1.0, 0.0, 0.0]]]), jnp.array([[1.0, 2.0]])
    expected = scipy.stats.norm.logpdf([1, 2], [0.5, -1], 1).sum()
    np.testing.assert_allclose(bnn.gaussian()(output, y), [[expected]], rtol=1e-5)
    expected = scipy.stats.norm.logpdf([1, 2], [0.5, -1], 0.3).sum()
    np.testing.assert_allclose(bnn.fixed_gaussian(0.3)(output[..., :2], y), [[expected]], rtol=1e-5)


def test_log_variance_is_bounded_but_keeps_its_gradient():
    def log_variance(raw):
        log_prob = bnn.gaussian(-4, 1)(jnp.array([[[0.0, raw]]]), jnp.zeros((1, 1)))
        return -2 * log_prob[0, 0] - np.log(2 * np.pi)

    np.testing.assert_allclose([log_variance(-1e4), log_variance(1e4)], [-4, 1], atol=1e-5)
    assert jax.grad(log_variance)(-12.0) > 0 and jax.grad(log_variance)(8.0) > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bnn.init(jax.random.key(0), (3,)), "sizes"),
        (lambda: bnn.init(jax.random.key(0), (3, 2), sigma=0), "sigma must be above 0"),
        (lambda: bnn.gaussian(2, -10), "max_log_variance"),
        (lambda: bnn.kl(random_problem((3, 2), 1)[0], random_problem((1, 2), 1)[0]), "same shapes"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
