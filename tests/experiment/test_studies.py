"""A study from the command to its report, with a group that fails, a kill and a job array."""

import csv
import html
import json
import shutil
import signal
import sys

import jax
import numpy as np
import pytest

# Importing it closes log handlers, and with them a stream that a test has redirected.
import submitit  # noqa: F401
from commands import assert_same_run, column, command, finish, send, snapshot, start, summary
from probes import KEY

import vime_jax as vj
from vime_jax import experiment

ODD = "=1+1 & <b>$x_1$ [50%]"
FILE = f"""
steps = 96
num_envs = 4
seeds = 2
log_points = 2
eval_episodes = 2
env_params.max_steps_in_episode = 10
sac = {{ hidden_sizes = [], batch_size = 8, warmup_steps = 16 }}

[tasks."{ODD}"]
env = "Pendulum-v1"
coverage = true
min_score = -100
max_score = 0

[methods.counts]
bonus = "ideas:counts"

[methods.lost]
bonus = "nowhere:bonus"

[methods.plain]
bonus = "none"
"""
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.* failed")]


def group(study, name):
    return next(study.glob(f"*_{name}"))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("file") / "study.toml").write_text(FILE)
    return path


@pytest.fixture(scope="module")
def trained(file, tmp_path_factory):
    rows = []
    with pytest.warns(UserWarning, match="failed: cannot load bonus 'nowhere:bonus'"):
        result = experiment.train(file, out=tmp_path_factory.mktemp("study"), callback=rows.extend)
    return result.folder, rows


def test_a_failure_is_reported_and_stops_no_other_group(trained):
    study, rows = trained
    assert [each["finished"] for each in summary(study)["groups"]] == [True, False, True]
    assert [run["run"] for run in summary(study)["runs"]] == [0, 1, 4, 5]
    assert {(row["run"], row["method"]) for row in rows if row["seed"]} == {
        (1, "counts"),
        (5, "plain"),
    }
    before = snapshot(group(study, "plain"))
    status, out, err = command("resume", study)
    assert status == 2 and "1 of 3 groups failed" in err and "2 of 3 groups are finished" in out
    assert snapshot(group(study, "plain")) == before


def test_a_runs_number_finds_its_policy_and_its_bonus(trained):
    study, obs = trained[0], np.array([1.0, 0, 0])
    assert experiment.load_policy(study, 5)(obs) == experiment.load_policy(
        group(study, "plain"), 1
    )(obs)
    bonus, visits = experiment.load_bonus(study, 1)
    assert visits.sum() == 96 and np.any(visits != experiment.load_bonus(study, 0)[1])
    assert bonus.score(KEY, visits, vj.Transition(obs, obs[:1], obs)) == (1 + visits[4]) ** -0.5
    for run, message in ((4, "without a bonus"), (6, "run must be below 6")):
        with pytest.raises(ValueError, match=message):
            experiment.load_bonus(study, run)


def test_the_report_has_every_run_and_keeps_names_as_text(trained, tmp_path):
    study = trained[0]
    assert command("report", study, "--out", tmp_path)[0] == 0
    with (tmp_path / "results.csv").open() as text:
        rows = list(csv.DictReader(text))
    assert [row["finished"] for row in rows] == ["true"] * 2 + ["false"] * 2 + ["true"] * 2
    for run in summary(study)["runs"]:
        row = rows[run["run"]]
        assert (row["env"], row["task"], int(row["seed"])) == (
            "Pendulum-v1",
            f"'{ODD}",
            run["seed"],
        )
        assert float(row["eval_return"]) == run["eval_return"] < 0
        assert float(row["score"]) == pytest.approx(1 + run["eval_return"] / 100)
        assert float(row["coverage"]) == run["coverage"] > 4
    assert (
        summary(study)["runs"][0]["coverage"] == column(group(study, "counts"), "coverage")[-1, 0]
    )

    page, table = ((tmp_path / name).read_text() for name in ("report.html", "table.tex"))
    assert html.escape(ODD) in page and "<b>$" not in page and "nowhere:bonus" in page
    assert r"=1+1 \& \textless{}b\textgreater{}\$x\_1\$ {[}50\%{]} & $" in table
    for stem in ("scores", "profiles", "improvement", "learning", "returns", "coverage"):
        assert (tmp_path / f"{stem}.pdf").read_bytes().startswith(b"%PDF")


def test_a_killed_study_resumes_to_the_same_numbers(file, trained, tmp_path):
    study = tmp_path / "study"
    process = start("train", "--config", file, "--out", study, "--checkpoint-seconds", 0)
    send(process, signal.SIGKILL, lambda: any(study.glob("0-*/checkpoints/[0-9]*")))
    finish(process, -signal.SIGKILL)
    assert not list(study.glob("2-*"))
    experiment.resume(study)
    assert summary(study)["runs"] == summary(trained[0])["runs"]
    assert_same_run(group(study, "counts"), group(trained[0], "counts"))


@pytest.mark.parametrize("fails", [False, True])
def test_a_signal_as_a_group_ends_stops_the_study(file, tmp_path, fails):
    def stop_at_the_last_row(rows):
        if (rows[0]["method"], rows[0]["env_steps"]) == ("counts", 96):
            signal.raise_signal(signal.SIGTERM)
            if fails:
                raise OSError("the disk is full")

    with pytest.raises(KeyboardInterrupt, match="continue with vime-jax resume") as stop:
        experiment.train(file, out=tmp_path, callback=stop_at_the_last_row)
    assert stop.value.number == signal.SIGTERM and not list(tmp_path.glob("[12]-*"))
    assert (group(tmp_path, "counts") / "summary.json").exists() != fails


def test_an_extension_is_remembered_for_the_groups_that_have_not_had_it(trained, tmp_path):
    study = shutil.copytree(trained[0], tmp_path / "study")
    with pytest.raises(ValueError, match="steps must be at least the 96"):
        experiment.resume(study, steps=80)
    partly = experiment.resume(study, steps=120, only="*_plain").summary
    assert [run["run"] for run in partly["runs"]] == [4, 5]
    assert [run["env_steps"] for run in experiment.resume(study).summary["runs"]] == [120] * 4


def test_local_jobs_give_the_same_runs(file, trained, tmp_path):
    only = ["*_counts", "*_lost"]
    study, result = experiment.train(file, out=tmp_path / "study", submit="local", only=only)
    assert result["runs"] == summary(trained[0])["runs"][:2]
    assert "cannot load bonus" in result["groups"][1]["failure"] and any((study / "jobs").iterdir())


def test_slurm_gets_one_array_with_the_resources_asked_for(file, tmp_path, monkeypatch):
    (programs := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(programs))
    flags = ["train", "--config", file, "--out", tmp_path / "study", "--submit", "slurm"]
    assert "needs sbatch" in command(*flags)[2] and not (tmp_path / "study").exists()
    script = f"import shutil, sys; shutil.copy(sys.argv[1], {str(tmp_path / 'sent')!r})"
    for name, text in (("sbatch", f"{script}; print('Submitted batch job 42')"), ("srun", "")):
        (programs / name).write_text(f"#!{sys.executable}\n{text}\n")
        (programs / name).chmod(0o755)
    status, out, _ = command(*flags, "--slurm.no-wait", "--slurm.gpus", 2, "--slurm.partition", "a")
    assert status == 0 and "0 of 3 groups are finished" in out
    for line in ("--array=0-2%3", "--gpus-per-node=2", "--partition=a", "--time=60"):
        assert f"#SBATCH {line}\n" in (tmp_path / "sent").read_text()


def test_a_dry_run_counts_and_writes_nothing(file, tmp_path):
    status, out, err = command("train", "--config", file, "--dry-run", "--out", tmp_path / "x")
    assert "6 run(s) in 3 program(s)" in out and out.count(" MB.") == 2
    assert status == 2 and "1 of the programs would fail" in err and not any(tmp_path.iterdir())


def test_reward_free_training_sees_no_reward_and_is_still_evaluated(tmp_path):
    small = {"hidden_sizes": [], "batch_size": 8, "warmup_steps": 16}
    settings = {"env": "Pendulum-v1", "steps": 128, "log_points": 2, "eval_episodes": 2}
    settings |= {"env_params": {"max_steps_in_episode": 2}, "vime": {"hidden_sizes": []}}
    folder, result = experiment.train(**settings, sac=small, reward_free=True, out=tmp_path)
    assert np.nanmin(column(folder, "episode_return")) == 0 > result["runs"][0]["eval_return"]
    assert np.all(np.diff(column(folder, "coverage")[:, 0]) > 0)
    assert json.loads((folder / "features.json").read_bytes())["names"][2] == "angular velocity"

    run = experiment.make_run(**settings, sac=small, reward_free=True)
    trained, _ = jax.jit(run.agent.run)(run.run_key, run.agent.init(run.init_key), run.iterations)
    _, state = experiment.load_bonus(folder)
    np.testing.assert_allclose(state.model[0].w_mu, trained.bonus.model[0].w_mu, atol=1e-5)
    assert state.pool.size == 128
