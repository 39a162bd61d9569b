"""The kit that builds a bonus, and the check that users run on theirs."""

import ideas
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, tiny_vime

import vime_jax as vj
from vime_jax import bonuses

STEPS = vj.Transition(*np.random.default_rng(0).normal(size=(3, 8, 2)).astype("f"))
EXAMPLE = jax.tree.map(lambda leaf: leaf[0], STEPS)
SMALL = {"hidden_sizes": (4,), "pool_size": 32, "batch_size": 8}


class Linear(bonuses.Model):
    def init(self, key, inputs, targets):
        return jnp.zeros((inputs, targets))

    def raw_score(self, params, key, x, y):
        return jnp.sum((x @ params - y) ** 2, axis=-1)


@pytest.mark.parametrize(
    "factory",
    [
        ideas.counts,
        lambda: bonuses.learned(Linear(), pool_size=32),
        lambda: vj.icm(**SMALL),
        lambda: bonuses.product(vj.e3b(**SMALL), tiny_vime(num_features=8)),
        lambda: bonuses.weighted_sum(vj.noveld(**SMALL), vj.constant(), weights=[2, 1]),
        lambda: bonuses.with_features(vj.e3b(**SMALL), ideas.Gated(3)),
    ],
    ids=["counts", "learned", "icm", "product", "sum", "features"],
)
def test_a_sound_bonus_passes_the_check(factory):
    assert bonuses.check(factory(), STEPS) is None


INIT, UPDATE, SCORE = ideas.counts()


def _pays_after_learning(key, state, *batch):
    state, info = UPDATE(key, state, *batch)
    return state, info._replace(bonus=SCORE(key, state, *batch))


@pytest.mark.parametrize(
    ("changes", "promise"),
    [
        ({"update": lambda k, s, t, m=None: UPDATE(k, jnp.tile(s, 2), t, m)}, "keeps its types"),
        ({"update": lambda k, s, t, m=None: UPDATE(k, s, t, np.array(m))}, "under jax.jit"),
        ({"update": _pays_after_learning}, "before learning"),
        ({"update": lambda k, s, t, m=None: UPDATE(k, s, t)}, "leaves no trace"),
        ({"score": lambda k, s, t, m=None: SCORE(k, s, t)}, "masked row scores 0"),
        ({"score": lambda *a: SCORE(*a).ravel()}, "leading shape"),
        ({"score": lambda *a: SCORE(*a) / SCORE(*a).mean()}, "depend on the others"),
        ({"score": lambda *a: SCORE(*a) / 0}, "finite"),
        ({"score": lambda k, s, t, m=None: SCORE(k, s, t, m) * t.obs[..., 0]}, "no gradient"),
    ],
)
def test_the_check_names_what_is_broken(changes, promise):
    with pytest.raises(AssertionError, match=promise):
        bonuses.check(ideas.counts()._replace(**changes), STEPS)


def test_a_model_of_two_methods_learns_what_is_predictable():
    bonus, rng = (
        bonuses.learned(Linear(), learning_rate=0.05, fit_steps=50),
        np.random.default_rng(0),
    )
    obs, action = rng.normal(size=(2, 64, 2)).astype("f")
    steps = vj.Transition(obs, action, obs + action)
    state = bonus.init(KEY, EXAMPLE)
    for key in jax.random.split(KEY, 4):
        state, info = bonus.update(key, state, steps)
    assert info.metrics["loss"] < 1e-3
    known, odd = (bonus.score(KEY, state, t) for t in (steps, steps._replace(next_obs=obs)))
    assert np.median(odd) > np.median(known) + 3


def test_flatten_lays_out_features_and_finds_the_unusable():
    obs = {"a": np.float32([[1, 2], [3, np.nan], [5, 6], [7, 8]]), "b": np.arange(4) > 0}
    steps = vj.Transition(obs, np.array([1, 0, 2, 0]), obs)
    example = jax.tree.map(lambda leaf: leaf[0], steps)
    rows, valid = bonuses.flatten(example, steps, np.arange(4) < 3, num_actions=2)
    assert valid.tolist() == [True, False, False, False]
    assert rows.obs[0].tolist() == [1, 2, 0] and rows.action[0].tolist() == [0, 1]
    assert not any(part[1:].any() for part in rows)


def test_combined_bonuses_pay_the_product_and_the_weighted_sum():
    parts = ideas.counts(pay=3.0), ideas.position()
    place = STEPS.next_obs[:, 0]
    for bonus, expected in (
        (bonuses.product(*parts), 3 * place),
        (bonuses.weighted_sum(*parts, weights=[2, 0.5]), 6 + 0.5 * place),
    ):
        state = bonus.init(KEY, EXAMPLE)
        np.testing.assert_allclose(bonus.score(KEY, state, STEPS), expected, rtol=1e-6)
        state, info = bonus.update(KEY, state, STEPS)
        np.testing.assert_allclose(info.bonus, expected, rtol=1e-6)
        assert state[0].sum() == 8 and "0_cells" in info.metrics
        assert bonus.episodic is None and bonus.expected_gain is None


def test_a_bonus_sees_only_the_users_features():
    bonus = bonuses.with_features(ideas.position(), ideas.Doubling())
    grid = jax.tree.map(lambda leaf: leaf.reshape(2, 4, 2), STEPS)
    scores = bonus.score(KEY, bonus.init(KEY, EXAMPLE), grid)
    np.testing.assert_array_equal(scores, 2 * grid.next_obs[..., 0])


def test_icm_leaves_out_noise_that_no_action_moves():
    rng, bonus = (
        np.random.default_rng(0),
        vj.icm(hidden_sizes=(32,), embedding_size=2, fit_steps=300),
    )

    def batch():
        obs, action, noise = rng.normal(size=(3, 2048, 2)).astype("f")
        next_obs = np.stack([obs[:, 0] + action[:, 0], noise[:, 0]], axis=1)
        return vj.Transition(obs, action[:, :1], next_obs)

    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], batch()))
    for key in jax.random.split(KEY, 10):
        state, info = bonus.update(key, state, batch())
    assert info.metrics["inverse_loss"] < 0.02
    usual = batch()
    scores = [
        np.median(bonus.score(KEY, state, usual._replace(next_obs=usual.next_obs + jolt)))
        for jolt in np.float32([[0, 0], [0, 1], [1, 0]])
    ]
    assert scores[2] - scores[0] > 4 * abs(scores[1] - scores[0])
