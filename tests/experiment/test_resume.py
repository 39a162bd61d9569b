"""Runs that are stopped, killed, damaged, extended or out of disk."""

import errno
import shutil
import signal
import subprocess
import sys

import filelock
import pytest
from commands import (
    TINY,
    assert_same_run,
    column,
    command,
    finish,
    newest_checkpoint,
    send,
    snapshot,
    start,
    summary,
)

from vime_jax import experiment
from vime_jax.experiment import _loop
from vime_jax.runs import _storage

TRAIN = ["train", *TINY, "--steps", 400, "--seeds", 2, "--checkpoint-seconds", 0]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return ["--compile-cache", tmp_path_factory.mktemp("cache")]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, cache):
    folder = tmp_path_factory.mktemp("unbroken")
    status, _, err = command(*TRAIN, *cache, "--out", folder)
    assert status == 0 and any(cache[1].iterdir()), err
    return folder


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def test_a_run_that_is_killed_and_stopped_equals_the_unbroken_one(unbroken, cache, tmp_path):
    saves = tmp_path / "checkpoints"
    first = start(*TRAIN, *cache, "--out", tmp_path)
    send(first, signal.SIGKILL, once=(tmp_path / "config.toml").exists)
    finish(first, -signal.SIGKILL)
    assert not saves.exists()

    def is_saving_again():
        return any(saves.glob("[0-9]*")) and (saves / "partial").exists()

    second = start("resume", tmp_path, *cache)
    send(second, signal.SIGKILL, once=is_saving_again)
    finish(second, -signal.SIGKILL)
    with (tmp_path / "metrics.csv").open("a") as file:
        file.write("0,0,39")

    status, _, err = command("report", tmp_path, "--out", tmp_path / "report")
    assert status == 0, err
    for number in (signal.SIGTERM, signal.SIGINT):
        with pytest.raises(KeyboardInterrupt, match=r"saved at step .* vime-jax resume"):
            experiment.resume(
                tmp_path,
                compile_cache=cache[1],
                callback=lambda _, n=number: signal.raise_signal(n),
            )
    assert command("resume", tmp_path, *cache)[0] == 0
    assert_same_run(tmp_path, unbroken)


def test_ctrl_c_does_not_wait_for_the_compiler(tmp_path):
    # This compiler never finishes, and interrupts its own process.
    script = (
        "import jax, os, signal, threading, vime_jax.cli;"
        "signal.signal(2, signal.default_int_handler); once = threading.Lock();"
        "jax.stages.Lowered.compile = lambda *_: once.acquire() and os.kill(os.getpid(), 2) "
        "or once.acquire(); vime_jax.cli.main()"
    )
    arguments = [sys.executable, "-c", script, *map(str, TRAIN), "--out", tmp_path]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=300)
    assert process.returncode == 130 and "vime-jax resume" in process.stderr


def test_a_damaged_checkpoint_falls_back_and_a_full_disk_loses_nothing(
    unbroken, copy, cache, monkeypatch
):
    victim = max(snapshot(newest_checkpoint(copy) / "state"), key=lambda file: file.stat().st_size)
    victim.write_bytes(victim.read_bytes()[:-1])

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(_storage, "save_state", full)
        status, _, err = command("resume", copy, *cache)
    assert "is damaged" in err and "going back" in err
    assert status == 2 and "No space left" in err and "vime-jax resume" in err
    assert command("resume", copy, *cache)[0] == 0
    assert_same_run(copy, unbroken)


@pytest.mark.parametrize("step", [112, 116], ids=["at a row", "between rows"])
def test_a_run_that_ends_where_it_was_stopped_is_evaluated_there(
    step, cache, tmp_path, monkeypatch
):
    def stop_there(loop, stop, advance=_loop.Loop._advance):
        loop._stretch = 1
        metrics = advance(loop, stop)
        if loop.env_steps == step:
            signal.raise_signal(signal.SIGINT)
        return metrics

    with monkeypatch.context() as patch:
        patch.setattr(_loop.Loop, "_advance", stop_there)
        flags = ["--checkpoint-seconds", 999, "--out", tmp_path / "stopped"]
        assert command(*TRAIN, *cache, *flags)[0] == 130
    assert command("resume", tmp_path / "stopped", *cache, "--steps", step)[0] == 0
    assert command(*TRAIN, *cache, *flags, "--steps", step, "--out", tmp_path / "short")[0] == 0
    stopped, short = (summary(tmp_path / name)["runs"] for name in ("stopped", "short"))
    assert stopped == short
    assert column(tmp_path / "stopped", "env_steps")[-2:, 0].tolist() == [
        16 if step == 112 else 112,
        step,
    ]
    returns = column(tmp_path / "stopped", "eval_return")[-1]
    assert returns.tolist() == pytest.approx([run["eval_return"] for run in short])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed = 0", "seed = 7", "seed = 7, but the folder was trained with 0"),
        ("discount = 0.99", "discount = 0.5", "sac.discount = 0.5"),
        ("Pendulum-v1", "MountainCarContinuous-v0", "env = MountainCarContinuous-v0"),
        ("max_steps_in_episode = 10", "", "env_params.max_steps_in_episode = nothing"),
        ("[env_params]", "[env_params]\ng = 1.0", "env_params.g = 1.0"),
    ],
)
def test_an_edited_config_is_refused_by_every_reader(copy, old, new, message):
    config = copy / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    before = snapshot(copy)
    for name in ("resume", "eval", "report"):
        status, _, err = command(name, copy)
        assert status == 2 and message in err
    with pytest.raises(ValueError, match=message):
        experiment.load_policy(copy)
    assert snapshot(copy) == before


def test_a_config_may_be_saved_anew_or_ask_for_other_logging(copy):
    config = copy / "config.toml"
    text = config.read_text().replace("eval_every = 2", "eval_every = 1 # more")
    config.write_text(text.replace("steps = 400", "steps = 4e2"), "utf-8-sig", newline="\r\n")
    assert command("resume", copy)[0] == 0


def test_results_outlive_their_checkpoints(unbroken, copy, cache):
    shutil.rmtree(copy / "checkpoints")
    before = snapshot(copy)
    status, _, err = command("resume", copy, "--steps", 200)
    assert status == 2 and "at least the 400" in err and snapshot(copy) == before
    status, _, err = command("resume", copy, *cache, "--steps", 404)
    (earlier,) = copy.glob("earlier-*")
    assert status == 0 and str(earlier) in err
    for name in ("metrics.csv", "summary.json", "learning_curve.png"):
        assert (earlier / name).read_bytes() == (unbroken / name).read_bytes()


def test_a_finished_run_is_left_alone_and_cannot_shrink_or_change(copy):
    before = snapshot(copy)
    for flags, status, message in (
        ([], 0, ""),
        (["--steps", 200], 2, "at least the 400"),
        (["--sac.discount", 0.5], 2, "cannot change on resume"),
    ):
        result = command("resume", copy, *flags)
        assert result[0] == status and message in result[2]
    assert snapshot(copy) == before


def test_a_second_process_and_a_folder_that_is_no_run_are_refused(copy, tmp_path):
    with filelock.FileLock(copy / ".lock"):
        status, _, err = command("resume", copy)
    assert status == 2 and "another process is training" in err
    for name in ("resume", "eval", "report"):
        status, _, err = command(name, tmp_path)
        assert status == 2 and "is not a run folder" in err
    config = copy / "config.toml"
    config.write_text(config.read_text().replace("format = 2", "format = 3"))
    assert "upgrade vime_jax" in command("resume", copy)[2]
