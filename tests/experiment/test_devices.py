"""Experiments over four CPU devices, and over two processes on the loopback interface."""

import contextlib
import shutil
import signal
import socket

import numpy as np
import pytest
from commands import TINY, column, command, finish, start

pytestmark = pytest.mark.slow
TRAIN = ["train", *TINY, "--steps", 96, "--seeds", 3]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    assert command(*TRAIN, "--checkpoint-seconds", 0, "--out", folder)[0] == 0
    return folder


def assert_same_metrics(a, b):
    for name in ("eval_return", "critic_loss", "explorer_q", "bonus", "bonus_nll"):
        np.testing.assert_allclose(column(a, name), column(b, name), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize("shard", ["runs", "envs"])
def test_a_run_from_one_device_continues_alike_on_four(alone, tmp_path, shard):
    folder = shutil.copytree(alone, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints" / "96")
    finish(start("resume", folder, "--shard", shard, devices=4))
    assert_same_metrics(folder, alone)
    shardings = (folder / "checkpoints" / "96" / "state" / "_sharding").read_text()
    assert ('[\\"devices\\"' if shard == "runs" else '[null, \\"devices\\"') in shardings


@contextlib.contextmanager
def two_processes(folders):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    flags = ["--cluster.coordinator", address, "--cluster.processes", 2, "--checkpoint-seconds", 0]
    pair = [start(*TRAIN, *flags, "--cluster.process-id", n, "--out", folders[n]) for n in (0, 1)]
    try:
        yield pair
    finally:
        for process in pair:
            process.kill()


def outputs_of_processes(folders, status=0):
    with two_processes(folders) as pair:
        return [finish(process, status) for process in pair]


def test_sigterm_stops_processes_that_are_still_compiling(tmp_path):
    with two_processes([tmp_path, tmp_path]) as pair:
        assert any("compiling" in line for line in pair[0].stdout)
        for process in pair:
            process.terminate()
        assert [process.wait(300) for process in pair] == [-signal.SIGTERM] * 2
    assert (tmp_path / "config.toml").exists() and not (tmp_path / "checkpoints").exists()


def test_processes_that_do_not_share_their_folder_are_refused(tmp_path):
    outputs = outputs_of_processes([tmp_path / "one", tmp_path / "other"], status=2)
    assert all("is not shared" in output for output in outputs) and not any(tmp_path.iterdir())


def test_two_processes_train_alike_and_one_continues_their_run(alone, tmp_path):
    outputs = outputs_of_processes([tmp_path, tmp_path])
    assert ["Results are in" in output for output in outputs] == [True, False]
    assert_same_metrics(tmp_path, alone)
    shutil.rmtree(tmp_path / "checkpoints" / "96")
    assert command("resume", tmp_path)[0] == 0
    assert_same_metrics(tmp_path, alone)
