"""The bonuses on images, grids of categories and very wide observations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from flax import serialization

import vime_jax as vj
from vime_jax import bnn
from vime_jax.bonuses._encoder import draw_encoder, encode
from vime_jax.bonuses._state import BonusState

KEY = jax.random.key(0)
SMALL = {"hidden_sizes": (4,), "encoding_size": 6, "pool_size": 64, "batch_size": 8}


def images(seed, count=5):
    obs, next_obs = np.random.default_rng(seed).integers(256, size=(2, count, 24, 24, 3))
    return vj.Transition(np.uint8(obs), np.ones((count, 1), "f"), np.uint8(next_obs))


def first(batch):
    return jax.tree.map(lambda leaf: leaf[0], batch)


def test_the_gain_on_an_image_is_plain_autodiffs_on_its_features():
    bonus, batch = vj.vime(**SMALL, exact=False, standardize=False, compress=False), images(0)
    state = bonus.init(KEY, first(batch))
    weights = state.template.weights["0"]

    def features(pixels):
        kernel, axes = weights["filters"].reshape(4, 4, 3, -1), ("NHWC", "HWIO", "NHWC")
        cells = jax.lax.conv_general_dilated(
            np.float32(pixels), kernel, (4, 4), "VALID", dimension_numbers=axes
        )
        return jnp.abs(cells).reshape(len(pixels), -1) @ weights["projection"]

    obs, next_obs = features(batch.obs), features(batch.next_obs)
    x, noise = jnp.hstack([obs, batch.action]), bnn.sample_noise(KEY, state.model, len(obs))
    expected = reference.gain(state.model, x, next_obs - obs, noise, bnn.gaussian(-3.0), 0.01)
    np.testing.assert_allclose(bonus.score(KEY, state, batch), expected, rtol=2e-3)


def test_the_numbering_of_categories_says_nothing_of_their_likeness():
    grids = np.zeros((3, 5, 5), np.int32)
    grids[:, 2, 2] = [1, 2, 60]

    def distances(key):
        one, two, sixty = encode(draw_encoder(key, grids[0], 16), grids, (3,))
        return jnp.sum((one - two) ** 2), jnp.sum((one - sixty) ** 2)

    near, far = jax.vmap(distances)(jax.random.split(KEY, 1000))
    np.testing.assert_allclose(near.mean(), far.mean(), rtol=0.1)


@pytest.mark.parametrize("factory", [vj.vime, vj.rnd])
def test_a_wide_observation_needs_a_narrow_pool_and_small_arrays_stay_as_they_are(factory):
    obs = {"cells": np.zeros(10_000, "f"), "place": np.zeros(3, "f")}
    state = jax.eval_shape(factory().init, KEY, vj.Transition(obs, np.zeros(2, "f"), obs))
    assert state.pool.rows.shape == (131_072, 2 * (64 + 3) + 2)


def test_flags_are_counted_in_the_observation_and_set_their_own_scale():
    cells = np.eye(300, dtype=bool)[[0, 0, 0, 1]]
    bonus = vj.vime(**SMALL, num_actions=1, num_features=2)
    batch = vj.Transition(cells, np.zeros(4, np.int32), cells)
    flags = bonus.update(KEY, bonus.init(KEY, first(batch)), batch)[0].extension.flags
    assert flags.counts[:3, 0].tolist() == [3, 1, 0]
    each = flags.gain(np.float32(cells), np.ones((4, 1), "f"), 20.0)
    np.testing.assert_allclose(flags.total_gain(20.0), each.sum(), rtol=1e-6)


def test_an_image_that_is_not_finite_is_counted_and_teaches_nothing():
    bonus, batch = vj.rnd(**SMALL), jax.tree.map(np.float32, images(0))
    batch.next_obs[1, 5, 5, 0], batch.obs[3, 0, 0, 0] = np.nan, np.inf
    state, info = bonus.update(KEY, bonus.init(KEY, first(batch)), batch)
    assert info.metrics["invalid"] == 2 and state.pool.size == 3
    assert (info.bonus > 0).tolist() == [True, False, True, False, True]
    assert reference.all_finite(state)


@pytest.mark.slow
@pytest.mark.parametrize("factory", [vj.vime, vj.rnd])
def test_an_unseen_image_pays_more_than_a_seen_one(factory):
    bonus, seen = factory(pool_size=512), images(0, count=8)
    state = bonus.init(KEY, first(seen))
    for index in range(300):
        state, _ = bonus.update(jax.random.key(index), state, seen)
    assert bonus.score(KEY, state, images(1)).min() > bonus.score(KEY, state, seen).max()


def test_released_bytes_of_a_bonus_on_images_go_on_without_an_encoder():
    batch, settings = images(0), {"hidden_sizes": (2,), "pool_size": 8, "batch_size": 2}
    released = vj.interop.StatefulBonus(vj.rnd(**settings, encoding_size=0), first(batch))
    stored = serialization.msgpack_restore(released.to_bytes()) | {"format": 1}
    loaded = vj.interop.StatefulBonus(vj.rnd(**settings), first(batch))
    loaded.load_bytes(serialization.msgpack_serialize(stored))
    assert isinstance(loaded.state, BonusState)
    np.testing.assert_allclose(loaded.score(*batch), released.score(*batch), rtol=1e-5)
