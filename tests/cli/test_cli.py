"""`vime-jax train`, from its arguments to its files."""

import csv
import json
import tomllib

import matplotlib.image
import numpy as np
import pytest
from commands import command, snapshot, summary

import vime_jax as vj

SMALL = """env = "Pendulum-v1"
steps = 999999
num_envs = 3
seeds = 2
seed = 7
log_points = 6
eval_every = 4
[sac]
hidden_sizes = [8]
batch_size = 16
buffer_size = 256
explorer = false
[vime]
hidden_sizes = []
"""


def train(*arguments):
    return command("train", *arguments)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    (root / "small.toml").write_text(SMALL)
    flags = [
        "--steps",
        "1.3e3",
        "--sac.explorer",
        "--sac.batch_size=8",
        "--sac.no-auto-temperature",
    ]
    status, out, err = train("--config", root / "small.toml", *flags, "--out", root / "out")
    assert status == 0, err
    return root / "out", out, err


def test_the_summary_follows_the_contract(finished):
    content = summary(finished[0])
    assert (
        content["format"] == 2
        and content["steps_per_second"] > 0
        and content["compile_seconds"] > 0
    )
    assert [run["seed"] for run in content["runs"]] == [7, 8]
    for run in content["runs"]:
        assert run["env_steps"] == 1302 and run["first_reward_step"] is None
        assert -3300 < run["eval_return"] < 0


def test_flags_override_the_file(finished):
    saved = tomllib.loads((finished[0] / "config.toml").read_text())
    assert (saved["steps"], saved["num_envs"]) == (1300, 3)
    assert (saved["sac"]["explorer"], saved["sac"]["auto_temperature"]) == (True, False)
    assert (saved["sac"]["batch_size"], saved["sac"]["buffer_size"]) == (8, 256)


def test_metrics_leave_blank_what_has_not_happened(finished):
    with (finished[0] / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["seed"] == "8"]
    assert [int(row["env_steps"]) for row in rows] == [648, 756, 864, 975, 1083, 1191, 1302]
    assert [bool(row["eval_return"]) for row in rows] == [0, 0, 0, 0, 1, 0, 1]
    assert [bool(row["critic_loss"]) for row in rows] == [0, 1, 1, 1, 1, 1, 1]
    assert [bool(row["episode_return"]) for row in rows] == [1, 0, 0, 0, 0, 0, 1]
    assert float(rows[-1]["eval_return"]) == pytest.approx(
        summary(finished[0])["runs"][1]["eval_return"]
    )


def test_the_terminal_shows_progress_the_result_and_the_folder(finished):
    folder, out, err = finished
    assert "100%" in err and "return -" in err and "steps/s" in err
    assert (
        f"Seed 7: return {summary(folder)['runs'][0]['eval_return']:.4g}" in out
        and str(folder) in out
    )
    assert (
        np.ptp(matplotlib.image.imread(folder / "learning_curve.png")[..., :3], axis=-1).max() > 0.5
    )
    assert "jax" in json.loads((folder / "versions.json").read_text())


@pytest.mark.slow
def test_the_saved_config_repeats_the_run_in_a_new_folder(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train("--config", finished[0] / "config.toml")[0] == 0
    (repeat,) = (tmp_path / "runs").iterdir()
    assert (repeat / "metrics.csv").read_text() == (finished[0] / "metrics.csv").read_text()


def test_a_folder_with_files_is_never_overwritten(finished):
    before = snapshot(finished[0])
    for target, message in (
        (finished[0], "already holds files"),
        (finished[0] / "config.toml", "is a file"),
    ):
        status, _, err = train("--out", target)
        assert status == 2 and message in err
    assert before == snapshot(finished[0])


def test_nan_steps_of_a_users_environment_are_reported(tmp_path):
    flags = ["--env", "probes:glitchy", "--bonus", "none", "--steps", 240, "--out", tmp_path]
    status, out, err = train(*flags, "--sac.hidden-sizes", 4, "--num-envs", 8)
    (run,) = summary(tmp_path)["runs"]
    assert "80 steps were not finite" in out and "no score after 240 steps" in out
    assert (run["invalid_steps"], run["first_reward_step"]) == (80, 1)
    assert (run["eval_return"], run["broken_episodes"], run["diverged"]) == (None, 64, False)
    for outcome in ((status, out, err), command("eval", tmp_path)):
        assert outcome[0] == 2 and "64 evaluation episode(s) were not finite" in outcome[1]
        assert "there is no score" in outcome[2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--env Pendulum-v0", "did you mean Pendulum-v1"),
        ("--env mountaincar", "did you mean MountainCar-v0"),
        ("--env nowhere:make", "No module named 'nowhere'"),
        ("--env builtins:dict", "must return a gymnax environment"),
        ("--env probes:unbounded", "finite, ordered action bounds"),
        ("--env probes:vector_reward --bonus none", "one reward, got shape (3,)"),
        ("--bonus vim", "did you mean vime"),
        ("--steps 0", "steps must be at least 1"),
        ("--seed -1", "seed must be at least 0"),
        ("--steps lots", "steps must be a finite number"),
        ("--steps", "expected one argument"),
        ("--stpes 5", "did you mean --steps"),
        ("--sac.discount 2", "sac.discount must be at most 1"),
        ("--num-envs 1e6 --sac.buffer-size 512", "buffer_size (512) must be at least num_envs"),
        ("--config missing.toml", "missing.toml"),
        ("--seeds 50000000 --bonus none", "GB of memory"),
        ("--sweep sac.batch-size 8 8", "repeats a value"),
        ("--sweep bonus vime none --only rnd", "unknown group"),
        ("--sweep sac.eta 1 3 --bonus none", "no effect with bonus none"),
        ("--sweep sac.discount 0.9 2", "sweep.sac.discount must be at most 1"),
        ("--steps " + "9" * 400, "steps is far too large"),
        ("--sac.discount -1e-1", "sac.discount must be at least 0"),
        ("--sweep sac.discount -1e-1 0.5", "sweep.sac.discount must be at least 0"),
        ("--sweep sac.temperature 0,5 1,25", "cannot tell what 0,5 means"),
        ("--sweep sac.eta=1,000", "cannot tell what 1,000 means"),
        ("--out a\\b", "has a backslash"),
        ("--out gs://bucket/x", "is a URL"),
        ("--compile-cache s3://bucket/x", "is a URL"),
        ("--env probes:vector_reward --env-args.x 1", "unexpected keyword argument"),
        ("--env probes:misshapen --bonus none", "probes.py, line"),
        ("--env probes:switched --env-args.is-generous maybe", "must be true or false"),
        ("--env-params.powr 2", "did you mean power"),
        ("--env DeepSea-bsuite --env-args.depth 4", "depth"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, _, err = train(*arguments.split())
    assert status == 2 and message in err.splitlines()[-1]
    assert "compiling" not in err or "cannot train" in err or "memory" in err
    assert len(err) < 300 and not any(tmp_path.iterdir())


def test_envs_lists_every_name():
    status, out, _ = command("envs")
    assert status == 0 and set(vj.envs.names()) <= set(out.split())


@pytest.mark.slow
def test_arguments_and_parameters_reach_the_environment(tmp_path):
    flags = "--env probes:Probe --env-args.start 7 --env-params.max-steps-in-episode 3 --noisy-tv 2"
    status, _, err = train(*flags.split(), "--bonus", "rnd", "--steps", 64, "--out", tmp_path)
    assert status == 0 and summary(tmp_path)["runs"][0]["eval_return"] == 3, err
    visited = np.load(tmp_path / "checkpoints" / "64" / "visited.npy")[0]
    assert np.all(visited[:, 0] == 7) and np.all(visited[:, 1:].std(axis=0) > 0.5)
