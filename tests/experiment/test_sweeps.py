"""A sweep from Python, and what is made from its folder: policies, evaluations, GIFs, reports."""

import html
import re

import jax
import numpy as np
import pytest
import scipy.stats
from commands import column, command, summary
from PIL import Image

import vime_jax as vj
from vime_jax.report import _drawing
from vime_jax.report._statistics import iqm_interval

SAC = {"hidden_sizes": [], "batch_size": 8, "buffer_size": 64, "warmup_steps": 16}
SETTINGS = {
    "env": "Pendulum-v1",
    "steps": 96,
    "num_envs": 4,
    "log_points": 4,
    "eval_episodes": 512,
    "vime": {"hidden_sizes": [], "pool_size": 64},
}
SHORT = {"max_steps_in_episode": 10}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Runs 0 to 3 are sound, and the learning rate of runs 4 to 7 overflows."""
    rows = []
    with pytest.warns(UserWarning, match=r"4 run\(s\) diverged"):
        result = vj.experiment.train(
            **SETTINGS,
            sac=SAC,
            env_params=SHORT,
            seeds=2,
            sweep={"sac.learning_rate": [0.01, 1e38], "env_params.g": [10, 3]},
            out=tmp_path_factory.mktemp("sweep") / "<b>$a_$ & co",
            tensorboard=True,
            callback=rows.extend,
        )
    return result.folder, rows


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    settings = {"sac": SAC | {"learning_rate": 0.01}, "env_params": SHORT | {"g": 3}, "seed": 1}
    return vj.experiment.train(**SETTINGS, **settings, out=tmp_path_factory.mktemp("one")).folder


def test_a_run_does_not_depend_on_its_batch_even_when_others_diverge(swept, single):
    runs = summary(swept[0])["runs"]
    assert [run["diverged"] for run in runs] == [False] * 4 + [True] * 4
    assert runs[3]["seed"] == 1 and runs[3]["settings"]["env_params.g"] == 3
    for name in ("eval_return", "explorer_critic_loss", "bonus_nll"):
        together = column(swept[0], name)
        np.testing.assert_allclose(together[:, 3:4], column(single, name), rtol=1e-3)
        assert not np.isclose(together[-1, 3], together[-1, 1], rtol=1e-3)


def test_the_callback_and_tensorboard_get_the_metrics(swept):
    folder, rows = swept
    np.testing.assert_allclose([row["q"] for row in rows], column(folder, "q").ravel(), rtol=1e-5)
    (events,) = (folder / "tensorboard").iterdir()
    assert b"eval_return/sac.learning_rate_0.01/env_params.g_3" in events.read_bytes()


def test_one_runs_policy_loads_with_its_normaliser(swept, single):
    obs = jax.random.normal(jax.random.key(0), (20, 3))
    third, second, alone = (
        jax.vmap(vj.experiment.load_policy(*where))(obs)
        for where in ((swept[0], 3), (swept[0], 2), (single, 0))
    )
    np.testing.assert_allclose(third, alone, atol=1e-3)
    assert np.abs(third - second).max() > 0.01
    with pytest.raises(ValueError, match="run must be below 8"):
        vj.experiment.load_policy(swept[0], 8)


def test_eval_agrees_with_training_and_draws_an_episode(swept, tmp_path):
    gif = tmp_path / "episode.gif"
    status, out, _ = command("eval", swept[0], "--episodes", 2000, "--gif", gif, "--run", 1)
    assert status == 0 and out.count(": diverged.") == 4
    returns = [float(value) for value in re.findall(r": return (\S+) ±", out)]
    np.testing.assert_allclose(returns, column(swept[0], "eval_return")[-1, :4], rtol=0.12)
    assert Image.open(gif).n_frames > 5
    assert "exists already" in command("eval", swept[0], "--gif", gif)[2]


@pytest.mark.parametrize("name", _drawing._ARTISTS)
def test_a_picture_follows_the_observation(name):
    env, params = vj.envs.make(name)
    obs = np.full(env.observation_space(params).shape, 0.3)
    draw, first = _drawing.artist(name), np.arange(obs.size).reshape(obs.shape) == 0
    assert draw(obs).tobytes() != draw(obs - first).tobytes()


def test_the_report_is_self_contained_and_keeps_names_as_text(swept, single, tmp_path):
    assert command("report", swept[0], single, "--out", tmp_path)[0] == 0
    page = (tmp_path / "report.html").read_text()
    assert html.escape(swept[0].name) in page and "<b>" not in page
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 7
    pictures = {file.stem for file in tmp_path.glob("*.png")}
    of_the_task = {"returns", "sweep", "coverage", "diagnostics"}
    assert pictures == of_the_task | {"scores", "profiles", "improvement"}
    assert f"<td>{summary(single)['runs'][0]['eval_return']:.4g}</td>" in page


def test_the_interquartile_mean_and_its_interval_equal_scipys():
    values = np.random.default_rng(0).exponential(size=41)

    def trimmed(sample, axis=0):
        # Four copies of each value make the quarters whole.
        return scipy.stats.trim_mean(np.repeat(sample, 4, axis), 0.25, axis)

    interval = scipy.stats.bootstrap((values,), trimmed, method="percentile", rng=0)
    middle, *ends = iqm_interval([*values, np.nan])
    assert middle == pytest.approx(trimmed(values))
    np.testing.assert_allclose(ends, interval.confidence_interval, rtol=0.05)
    assert iqm_interval([0, 0, 12])[0] == pytest.approx(2)
