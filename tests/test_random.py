"""The cheap generator behind the hot loops' noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from vime_jax._random import bits_to_normal, light_key, normal, ordinary_keys, permutation

KEY = light_key(jax.random.key(0))


def test_bits_map_to_the_exact_normal_quantiles():
    slices = np.r_[0:1000, 1000 : 2**23 : 997, 2**23 - 1000 : 2**23]
    got = jax.jit(bits_to_normal)(np.uint32(slices << 9))
    np.testing.assert_allclose(got, scipy.special.ndtri((slices + 0.5) / 2**23), rtol=5e-6)


def test_draws_are_normal_and_unrelated_to_their_neighbours():
    draws = np.float64(normal(KEY, (400_000,)))
    assert scipy.stats.kstest(draws, "norm").pvalue > 1e-3
    for lag in (1, 2, 64, 4096):
        for values in (draws, draws**2):
            assert abs(np.corrcoef(values[lag:], values[:-lag])[0, 1]) < 0.007


@pytest.mark.parametrize(
    "derive",
    [
        lambda n: jax.random.split(KEY, n),
        lambda n: jax.vmap(jax.random.fold_in, (None, 0))(KEY, jnp.arange(n)),
        lambda n: jax.vmap(lambda seed: light_key(jax.random.key(seed)))(jnp.arange(n)),
    ],
    ids=["split", "fold_in", "consecutive seeds"],
)
def test_derived_keys_give_unrelated_streams(derive):
    streams = np.float64(jax.jit(lambda: jax.vmap(lambda k: normal(k, (4096,)))(derive(256)))())
    correlations = np.corrcoef(streams)[np.triu_indices(256, 1)] * 4096**0.5
    assert scipy.stats.kstest(correlations, "norm").pvalue > 1e-3 and abs(correlations).max() < 5.5


def test_keys_of_any_kind_go_in_and_ordinary_ones_come_out():
    for key in (jax.random.PRNGKey(3), jax.random.key(3), jax.random.key(3, impl="rbg")):
        assert ordinary_keys(light_key(key), (2,)).dtype == jax.random.key(0).dtype
    with pytest.raises(ValueError, match="expected one key"):
        light_key(jax.random.split(jax.random.key(0)))


@settings(max_examples=8)
@given(st.integers(1, 5000), st.integers(0, 2**31))
def test_a_permutation_holds_each_number_once(count, seed):
    order = jax.jit(permutation, static_argnums=1)(jax.random.fold_in(KEY, seed), count)
    assert sorted(order.tolist()) == list(range(count))


def test_every_order_is_as_likely():
    orders = jax.vmap(lambda key: permutation(key, 5))(jax.random.split(KEY, 24_000))
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 120 and scipy.stats.chisquare(counts).pvalue > 1e-3


def test_a_long_shuffle_parts_neighbours_as_often_as_chance():
    orders = jax.vmap(lambda key: permutation(key, 4096))(jax.random.split(KEY, 32))
    eighth = np.asarray(orders) // 512
    for lag in (1, 16, 2048):
        pairs = np.bincount((8 * eighth[:, :-lag] + eighth[:, lag:]).ravel())
        assert scipy.stats.chisquare(pairs).pvalue > 1e-3
