"""What each release stored still opens, and goes on as that release would have.

Beside each stored item is what the release that wrote it did next. None is ever regenerated.
"""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import summary

import vime_jax as vj
from vime_jax import experiment

RUNS, BONUSES = (Path(__file__).parent.parent / name for name in ("stored_runs", "stored_bonuses"))


def last_row(path):
    with path.open() as file:
        return {name: float(cell or "nan") for name, cell in list(csv.DictReader(file))[-1].items()}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[] if path.name == "format-1" else pytest.mark.slow)
        for path in sorted(RUNS.iterdir())
        if path.is_dir()
    ],
)
def test_a_stored_folder_evaluates_reports_and_extends(name, tmp_path):
    folder = shutil.copytree(RUNS / name, tmp_path / "run")
    rows, (run,) = (folder / "metrics.csv").read_text(), summary(folder)["runs"]
    np.testing.assert_allclose(experiment.evaluate(folder).mean(), run["eval_return"], atol=1e-4)
    assert experiment.report(folder, out=tmp_path / "report").exists()
    assert experiment.load_bonus(folder)[1].pool.size > 0
    experiment.resume(folder, steps=run["env_steps"] + 40)
    assert (folder / "metrics.csv").read_text().startswith(rows)
    expected = last_row(RUNS / f"{name}-extended.csv")
    assert last_row(folder / "metrics.csv") == pytest.approx(expected, rel=1e-3, nan_ok=True)
    assert summary(folder)["runs"][0]["first_reward_step"] == run["first_reward_step"]


@pytest.mark.parametrize(
    "path", sorted(BONUSES.glob("*/*.msgpack")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_stored_bytes_load_and_can_be_stored_again(path):
    later = np.load(path.with_suffix(".npz"))
    factory = vj.rnd if path.stem == "rnd" else vj.vime
    bonus = factory(num_actions=2, hidden_sizes=(4,), pool_size=64)
    steps = list(zip(later["obs"], later["action"], later["next_obs"], strict=True))
    data = path.read_bytes()
    for step, expected in zip(steps, later["bonus"], strict=True):
        stateful = vj.interop.StatefulBonus(bonus, vj.Transition(*(part[0] for part in step)))
        stateful.load_bytes(data)
        np.testing.assert_allclose(stateful.update(*step), expected, rtol=1e-3)
        data = stateful.to_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["buffer_size", "pool_size"])
def test_a_format_1_folder_refuses_a_ring_too_short_for_what_it_holds(name, tmp_path):
    folder = shutil.copytree(RUNS / "format-1", tmp_path / "run")
    config = folder / "config.toml"
    config.write_text(re.sub(rf"{name} = \d+", f"{name} = 130", config.read_text()))
    with pytest.raises(ValueError, match="no longer fits"):
        experiment.resume(folder, steps=1240)
