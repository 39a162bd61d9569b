"""What the exact beliefs add to the default VIME, and what slow features add to the comparators."""

import jax
import numpy as np
import pytest
from reference import expected_kl, linear_covariance

import vime_jax as vj
from vime_jax.bonuses._config import VimeConfig

KEY = jax.random.key(0)


def train(bonus, batches):
    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], batches[0]))
    for index, batch in enumerate(batches):
        state, info = bonus.update(jax.random.key(index), state, batch)
    return state, info


def walk(seed, count=128, place=0.0, loudness=1.0):
    """Four channels: a slow position, a fast one that flips its sign, noise, and a constant."""
    rng = np.random.default_rng(seed)
    position, action, flipping = rng.uniform(-1, 1, (3, count))
    noise, still = loudness * rng.normal(size=(2, count)), np.full(count, 3.0)
    obs = np.stack([place + position, flipping, noise[0], still], axis=1)
    next_obs = np.stack([place + position + 0.05 * action, -flipping, noise[1], still], axis=1)
    return vj.Transition(*(a.astype("f") for a in (obs, action[:, None], next_obs)))


@pytest.fixture(scope="module")
def walks():
    return [walk(seed) for seed in range(23)]


def test_the_bonus_is_the_mean_kl_of_a_belief_that_has_seen_every_transition(walks):
    bonus = vj.vime(network_weight=0.0, num_features=12, count_flags=False, compress=False)
    state, info = train(bonus, walks)
    exact, probes = state.extension, walk(99, count=5, place=1.0)
    seen = np.concatenate([exact.features(batch.obs, batch.action) for batch in walks])
    covariance = linear_covariance(seen, VimeConfig.exact_prior_sigma)
    expected = [expected_kl(covariance, phi) for phi in exact.features(probes.obs, probes.action)]
    paid = bonus.score(KEY, state, probes)
    np.testing.assert_allclose(paid * info.metrics["exact_scale"], expected, rtol=2e-3)
    anticipated = bonus.expected_gain(KEY, state, probes.obs, probes.action)
    np.testing.assert_allclose(anticipated, paid, rtol=1e-5)


def test_a_rebuild_forgets_what_has_left_the_pool():
    bonus = vj.vime(network_weight=0.0, hidden_sizes=(), pool_size=256)
    state, _ = train(bonus, [walk(0, place=5.0)] * 4 + [walk(seed) for seed in range(6)])
    left, held = (bonus.score(KEY, state, walk(9, place=place)).mean() for place in (5.0, 0.0))
    assert left > 3 * held


@pytest.mark.slow
def test_the_network_keeps_a_fast_channel_that_slowness_would_mute(walks):
    def nats(signal):
        return train(vj.vime(signal=signal, fit_steps=40), walks)[0].extension.nats

    position, flipping, noise, still = nats("network")
    assert position > 3 and flipping > 0.7 and noise < 0.05 and still == 0
    position, flipping, noise, still = nats("slowness")
    np.testing.assert_allclose(position, np.log(1 / 0.05), rtol=0.02)
    assert flipping < 0.05 and noise < 0.05 and still == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "muting", "hearing"),
    [
        (vj.vime, {}, {"signal": "all"}),
        (vj.rnd, {"slow_features": True}, {}),
        (vj.disagreement, {"slow_features": True}, {}),
        (vj.prediction_error, {"slow_features": True}, {}),
    ],
)
def test_louder_noise_is_no_news_and_a_new_place_is(walks, factory, muting, hearing):
    def scores(settings):
        bonus = factory(fit_steps=20, **settings)
        state, _ = train(bonus, walks)
        probes = (walk(99), walk(99, loudness=10.0), walk(99, place=10.0))
        return [bonus.score(KEY, state, probe).mean() for probe in probes]

    usual, loud, elsewhere = scores(muting)
    assert loud < 1.1 * usual and elsewhere > 3 * usual
    usual, loud, _ = scores(hearing)
    assert loud > 2 * usual


def cells(rows, action):
    grid = np.eye(40, dtype=bool)[rows].reshape(-1, 5, 8)
    return vj.Transition(grid, np.asarray(action), np.roll(grid, 1, axis=2))


def test_an_action_never_taken_in_a_known_cell_is_expected_to_pay_most():
    bonus, rows = vj.vime(num_actions=2, hidden_sizes=()), np.arange(80) % 40
    state, _ = train(bonus, [cells(rows, (np.arange(80) >= 40) & (rows != 7))] * 20)
    probes = cells(rows, np.arange(80) >= 40)
    gains = bonus.expected_gain(KEY, state, probes.obs, probes.action).reshape(2, 40)
    assert gains[1, 7] > 3 * np.delete(gains.ravel(), 47).max()
    assert bonus.expected_gain(KEY, state, probes.obs[0], 2) == 0


@pytest.mark.parametrize("factory", [vj.vime, vj.rnd])
def test_packing_booleans_shrinks_the_pool_and_changes_no_score(factory):
    rng = np.random.default_rng(0)
    batches = [cells(rng.integers(40, size=16), rng.normal(size=(16, 2))) for _ in range(6)]
    (packed, info), (plain, plain_info) = (
        train(factory(hidden_sizes=(4,), pool_size=64, pack_booleans=pack), batches)
        for pack in (True, False)
    )
    np.testing.assert_allclose(info.bonus, plain_info.bonus, rtol=1e-4)
    assert (packed.pool.rows.nbytes, plain.pool.rows.nbytes) == (64 * 6 * 4, 64 * 82 * 4)


def test_a_packed_pool_counts_other_values_as_invalid():
    bonus, batch = vj.rnd(hidden_sizes=(), pool_size=8), cells([0, 1, 2], [0.0, 0.0, 0.0])
    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], batch))
    state, info = bonus.update(KEY, state, batch._replace(obs=batch.obs * [[[1]], [[0.5]], [[1]]]))
    assert info.metrics["invalid"] == 1 and state.pool.size == 2


def test_a_bonus_with_an_expected_gain_is_still_a_triple():
    bonus = vj.vime()
    init, update, score = bonus
    assert callable(bonus.expected_gain) and vj.Bonus(init, update, score).expected_gain is None
    assert bonus._replace(score=score).expected_gain is None
    assert vj.vime(preset="classic").expected_gain is vj.rnd().expected_gain is None


def test_constant_pays_log_2_for_every_usable_row():
    bonus, batch = vj.constant(num_actions=2), cells([0, 1, 2], [0, 5, 1])
    state, info = train(bonus, [batch])
    np.testing.assert_allclose(info.bonus, [np.log(2), 0, np.log(2)])
    assert info.metrics["invalid"] == 1
    np.testing.assert_allclose(bonus.score(KEY, state, batch, np.arange(3) > 0), [0, 0, np.log(2)])


def test_the_paper_preset_is_one_small_layer_with_a_wide_fixed_likelihood():
    bonus, batch = vj.vime(preset="paper", fit_steps=1), walk(0)
    state = bonus.init(KEY, jax.tree.map(lambda leaf: leaf[0], batch))
    assert [layer.w_mu.shape for layer in state.model] == [(5, 32), (32, 4)]
    np.testing.assert_allclose(jax.nn.softplus(state.model[0].w_rho), 0.5, rtol=1e-5)
    # At σ = 5 the errors of a standardised target are small beside the normaliser.
    excess = bonus.update(KEY, state, batch)[1].metrics["nll"] / 4 - np.log(5 * np.sqrt(2 * np.pi))
    assert 0 < excess < 0.5
