import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import random_problem

from vime_jax import bnn

GAUSSIAN = bnn.gaussian()
closed_form = jax.jit(
    bnn.information_gain, static_argnums=4, static_argnames=("activation", "chunk_size")
)
autodiff = jax.jit(reference.gain, static_argnums=(4, 6))
newton_kl = jax.jit(bnn.newton_kl, static_argnums=4, static_argnames="chunk_size")


@pytest.mark.parametrize("sigma", [1e-5, 1e-3, 0.05, 0.5, 5.0])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("samples", [1, 10])
def test_gain_equals_per_example_autodiff(samples, shared, sigma):
    problem = random_problem((23, 64, 64, 34), 32, samples, sigma, shared)
    expected = autodiff(*problem, GAUSSIAN, 0.01)
    assert np.all(np.isfinite(expected) & (expected > 0))
    np.testing.assert_allclose(closed_form(*problem, GAUSSIAN, 0.01), expected, rtol=1e-4)


@settings(max_examples=8)
@given(
    hidden=st.lists(st.sampled_from([1, 3, 20]), max_size=3),
    samples=st.integers(1, 7),
    batch=st.integers(1, 9),
    chunk_size=st.integers(1, 9),
    shared=st.booleans(),
)
def test_gain_equals_autodiff_for_any_shape_and_chunking(
    hidden, samples, batch, chunk_size, shared
):
    problem = random_problem((3, *hidden, 4), batch, samples, shared=shared)
    gain = closed_form(*problem, GAUSSIAN, 0.3, chunk_size=chunk_size)
    np.testing.assert_allclose(gain, autodiff(*problem, GAUSSIAN, 0.3), rtol=1e-4)


@pytest.mark.parametrize("samples", [3, 4, 40])
def test_gain_takes_any_likelihood_targets_and_activation(samples):
    def weighted_categorical(output, y):
        return y["weight"] * jnp.sum(
            jax.nn.log_softmax(output) * jax.nn.one_hot(y["label"], 24), -1
        )

    posterior, x, _, noise = random_problem((3, 24, 24, 24), 7, samples)
    y = {"label": jnp.arange(7), "weight": jnp.linspace(1, 2, 7)}
    arguments = (posterior, x, y, noise, weighted_categorical, 0.1)
    gain = closed_form(*arguments, activation=jnp.tanh, chunk_size=3)
    np.testing.assert_allclose(gain, autodiff(*arguments, jnp.tanh), rtol=1e-4)


def test_gain_of_a_single_weight_by_hand():
    rho = jnp.log(jnp.expm1(jnp.ones((1, 1))))
    posterior = (bnn.Layer(jnp.zeros((1, 1)), rho, jnp.zeros(1), rho[0]),)
    x, y, noise = jnp.array([[2.0]]), jnp.array([[3.0]]), [jnp.zeros((1, 1, 1))]
    # The error is 3, so g is 6 for the weight and 3 for the bias, and H is 1.
    gain = bnn.information_gain(posterior, x, y, noise, bnn.fixed_gaussian(1.0), step_size=0.1)
    np.testing.assert_allclose(gain, [0.5 * 0.1**2 * (36 + 9)], rtol=1e-6)


def test_integer_inputs_do_not_overflow():
    posterior, _, y, noise = random_problem((2, 4), 1)
    pixels = np.array([[200, 255]], np.uint8)
    gains = [closed_form(posterior, x, y, noise, GAUSSIAN) for x in (pixels, pixels.astype("f"))]
    np.testing.assert_array_equal(*gains)


@pytest.mark.parametrize("shared", [False, True])
def test_taylor_gain_approaches_the_exact_kl_of_the_newton_step(shared):
    problem = random_problem((3, 16, 4), 9, samples=2, sigma=0.3, shared=shared)
    errors = [
        np.abs(
            newton_kl(*problem, GAUSSIAN, size, chunk_size=4)
            / closed_form(*problem, GAUSSIAN, size)
            - 1
        ).max()
        for size in (1e-2, 1e-3, 1e-4, 1e-7)
    ]
    assert errors[0] > 1e-4
    assert errors[1] < errors[0] / 5 and errors[2] < errors[1] / 5
    assert errors[3] < 1e-5


def test_newton_step_descends_and_has_the_kl_that_newton_kl_reports():
    posterior, x, y, noise = problem = random_problem((3, 16, 4), 1, samples=2, sigma=0.3)
    stepped = jax.jit(bnn.newton_step, static_argnums=4)(*problem, GAUSSIAN, 0.02)
    before, after = (
        GAUSSIAN(reference.forward(b, x, noise), y).mean() for b in (posterior, stepped)
    )
    assert after > before
    exact = reference.kl(stepped, posterior)
    np.testing.assert_allclose(newton_kl(*problem, GAUSSIAN, 0.02), [exact], rtol=1e-3)


def elbo_gradient(posterior, x, y, noise, likelihood):
    loss = functools.partial(bnn.negative_elbo, kl_weight=0.1)
    return jax.grad(loss, has_aux=True)(posterior, posterior, x, y, noise, likelihood)


@pytest.mark.parametrize("function", [bnn.information_gain, bnn.newton_kl, elbo_gradient])
def test_working_memory_is_bounded_for_huge_batches_and_many_samples(function):
    posterior = random_problem((23, 64, 64, 34), 1)[0]
    for batch, samples in [(2**20, 1), (2**16, 10), (2**11, 500)]:
        x, y, *noise = (
            jax.ShapeDtypeStruct(shape, jnp.float32)
            for shape in [(batch, 23), (batch, 17), *((samples, batch, o) for o in (64, 64, 34))]
        )
        compiled = (
            jax.jit(function, static_argnums=4).lower(posterior, x, y, noise, GAUSSIAN).compile()
        )
        # One layer's activations for the whole batch would take over 160 MB.
        limit = 100e6 if jax.default_backend() == "cpu" else 1e9
        assert compiled.memory_analysis().temp_size_in_bytes < limit


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p, x, y, n, ll: (p, x[:, :2], y, n, ll), r"x must have shape \[batch, 3\]"),
        (lambda p, x, y, n, ll: (p, x[0], y, n, ll), r"x must have shape \[batch, 3\]"),
        (lambda p, x, y, n, ll: (p, x, y[:4], n, ll), "y must have one row per row of x"),
        (lambda p, x, y, n, ll: (p, x, y[:, :1], n, ll), "2 outputs per target"),
        (lambda p, x, y, n, ll: (p, x, y, n[:1], ll), "one array per layer"),
        (lambda p, x, y, n, ll: (p, x, y, (n[0][0], n[1]), ll), r"noise\[0\] must have shape"),
        (lambda p, x, y, n, ll: (p, x, y, (n[0], n[1][:1]), ll), r"noise\[1\] must have shape"),
        (lambda p, x, y, n, ll: ((p[0], p[0]), x, y, n, ll), "layer 1 must have weights"),
        (lambda p, x, y, n, ll: (p, x, y, n, lambda o, y: o), "log_likelihood must return"),
    ],
)
def test_a_wrong_shape_is_named(spoil, message):
    arguments = spoil(*random_problem((3, 8, 4), 5, samples=2), GAUSSIAN)
    with pytest.raises(ValueError, match=message):
        closed_form(*arguments)
