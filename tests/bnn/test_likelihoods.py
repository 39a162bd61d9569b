"""The likelihoods for discrete observations."""

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats

import vime_jax as vj

KEY = jax.random.key(0)


def test_they_equal_scipys():
    logits = np.random.default_rng(0).normal(size=(1, 4, 4)).astype("f") * 3
    y = np.eye(4, dtype="f")
    bits = scipy.stats.bernoulli.logpmf(y, scipy.special.expit(np.float64(logits))).sum(-1)
    np.testing.assert_allclose(vj.bnn.bernoulli()(logits, y), bits, rtol=1e-4)
    with_empty_class = np.pad(logits[0], [(0, 0), (0, 1)])
    classes = scipy.special.log_softmax(with_empty_class, axis=-1).diagonal()
    np.testing.assert_allclose(vj.bnn.categorical()(logits, y)[0], classes, rtol=1e-4, atol=1e-6)
    integers = scipy.special.log_softmax(logits.reshape(4, 2, 2), axis=-1)[:, [0, 1], [1, 0]]
    got = vj.bnn.categorical(2)(logits, np.tile([1, 0], (4, 1)))[0]
    np.testing.assert_allclose(got, integers.sum(-1), rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["bernoulli", "categorical"])
def test_a_successor_that_was_never_seen_scores_highest(likelihood):
    cells, action = np.eye(4, dtype=bool), np.zeros(4, int)
    cycle = vj.Transition(cells, action, np.roll(cells, 1, axis=0))
    bonus = vj.vime(likelihood=likelihood, num_actions=2, fit_steps=600, learning_rate=0.01)
    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], cycle))
    state, _ = bonus.update(KEY, state, jax.tree.map(lambda leaf: leaf.repeat(100, 0), cycle))
    seen, unseen = (bonus.score(KEY, state, t) for t in (cycle, cycle._replace(next_obs=cells)))
    assert unseen.min() > seen.max()
