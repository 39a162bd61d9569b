"""The running moments, the pool and the scales."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vime_jax._moments import Moments
from vime_jax.bonuses._pool import Pool
from vime_jax.bonuses._scale import GeometricScale, MedianScale

masks = st.lists(st.lists(st.booleans(), min_size=6, max_size=6), min_size=1, max_size=8)
add_moments, add_to_pool = jax.jit(Moments.add), jax.jit(Pool.add)


@given(masks=masks, offset=st.sampled_from([0.0, 1e6]))
def test_moments_equal_numpy_on_the_unmasked_rows(masks, offset):
    masks = np.array([*masks, [True] * 6])
    batches = (offset + 10 * np.random.default_rng(0).normal(size=(*masks.shape, 2))).astype("f")
    moments = Moments.empty(2)
    for rows, mask in zip(batches, masks, strict=True):
        moments = add_moments(moments, np.where(mask[:, None], rows, np.nan), mask)
    kept = batches[masks].astype(float)
    np.testing.assert_allclose(moments.mean, kept.mean(0), rtol=3e-7, atol=1e-5)
    np.testing.assert_allclose(moments.variance, kept.var(0), rtol=2e-2 if offset else 1e-5)


def test_a_constant_feature_standardises_to_exactly_zero():
    rows, moments = np.full((6, 2), [0.1, 1e6 + 0.3], "f"), Moments.empty(2)
    for _ in range(5):
        moments = add_moments(moments, rows, np.ones(6, bool))
    assert not moments.standardize(rows, 10.0).any()


def test_moments_survive_counts_past_int32():
    moments = Moments(jnp.float32(2**31 - 1), jnp.full(2, 3.0, "f"), jnp.full(2, 4.0, "f"))
    moments = add_moments(moments, np.zeros((1000, 2), "f"), np.ones(1000, bool))
    assert moments.seen > 2.0**31
    np.testing.assert_allclose([moments.mean[0], moments.variance[0]], [3, 4], rtol=1e-5)


@given(masks=masks, capacity=st.sampled_from([4, 9]))
def test_pool_holds_and_samples_the_latest_unmasked_rows(masks, capacity):
    masks = np.array(masks)
    labels = 1 + np.arange(masks.size, dtype="f").reshape(masks.shape)
    pool = Pool.empty(capacity, 1, np.float32)
    for rows, mask in zip(labels, masks, strict=True):
        pool = add_to_pool(pool, rows[:, None], mask)
    latest = labels[masks][-capacity:].tolist()
    assert pool.size == len(latest)
    assert np.unique(pool.sample(jax.random.key(0), 300)).tolist() == (latest or [0])


def test_geometric_scale_starts_unbiased_and_then_follows():
    scale = GeometricScale.empty().add(jnp.array([1e-8, 1e-4]), fit_steps=1)
    np.testing.assert_allclose(scale.value, 1e-6, rtol=1e-5)
    np.testing.assert_allclose(scale.add(jnp.array([5.0]), fit_steps=500).value, 5, rtol=1e-5)


def test_scales_stay_positive_when_every_gain_is_zero():
    zeros = jnp.zeros(3)
    assert GeometricScale.empty().add(zeros, 1).value > 0
    assert MedianScale.empty().add(zeros, jnp.ones(3, bool)).value > 0
