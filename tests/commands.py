"""Driving the command line, and reading the run folders that it leaves."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
from reference import assert_trees_equal

from vime_jax.cli import main

TINY = """--env Pendulum-v1 --env-params.max-steps-in-episode 10 --num-envs 4 --eval-episodes 16
    --log-points 4 --eval-every 2 --sac.warmup-steps 16 --sac.hidden-sizes --sac.batch-size 8
    --sac.buffer-size 64 --vime.hidden-sizes --vime.pool-size 64 --vime.batch-size 8
""".split()  # noqa: SIM905


def command(*arguments):
    """The exit status, standard output and standard error of `vime-jax`, in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    return status, out.getvalue(), err.getvalue()


def start(*arguments, devices=1):
    """`vime-jax` as a process of its own."""
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count={devices}"
    return subprocess.Popen(
        [sys.executable, "-m", "vime_jax", *map(str, arguments)],
        cwd=Path(__file__).parent,
        env=os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    output, _ = process.communicate(timeout=400)
    assert process.returncode == status, output
    return output


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def column(folder, name):
    """A column of metrics.csv, as [rows, runs]."""
    with (folder / "metrics.csv").open() as file:
        values = [float(row[name] or "nan") for row in csv.DictReader(file)]
    return np.reshape(values, (-1, len(summary(folder)["runs"])))


def snapshot(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def newest_checkpoint(folder):
    return max((folder / "checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))


def assert_same_run(a, b):
    assert (a / "metrics.csv").read_text() == (b / "metrics.csv").read_text()
    assert summary(a)["runs"] == summary(b)["runs"]
    states = (ocp.PyTreeCheckpointer().restore(newest_checkpoint(f) / "state") for f in (a, b))
    assert_trees_equal(*states)


def send(process, number, once):
    while not once():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.001)
    process.send_signal(number)
