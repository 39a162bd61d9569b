"""Seconds from the command to a solved task, importing and compiling included: ours and rejax's.

    python benchmarks/time_to_solve.py [ENV ...]

Ours has its defaults and no compile cache, and rejax the settings that it publishes for the task.
They take turns. After an interruption, the same command continues with the task's next seed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
from measuring import RESULTS, record, spread

MARKS = {"Pendulum-v1": -200, "MountainCarContinuous-v0": 90}
SEEDS = range(1000, 1010)
OURS = """
import os, sys
from vime_jax import experiment

def stop_if_solved(rows):
    if rows[0]["eval_return"] >= float(sys.argv[3]):
        os._exit(0)

experiment.train(
    env=sys.argv[1], seed=int(sys.argv[2]), no_compile_cache=True, callback=stop_if_solved
)
sys.exit(1)
"""
COMMANDS = {"ours": ["-c", OURS], "rejax": [Path(__file__).resolve().with_name("rejax_solve.py")]}


def seconds(command, env, seed):
    """None, if the task is not solved within the run's steps."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, *command, env, str(seed), str(MARKS[env])]
        started = time.perf_counter()
        process = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
        if "Traceback" in process.stderr or process.returncode not in (0, 1):
            raise RuntimeError(process.stderr)
        return None if process.returncode else round(time.perf_counter() - started, 1)


def unfinished_turns(path):
    """A finished record is an earlier measurement, which this one replaces."""
    turns = json.loads(path.read_bytes())["seconds"] if path.exists() else []
    return turns if len(turns) < len(SEEDS) else []


def main():
    for env in sys.argv[1:] or MARKS:
        path = RESULTS / jax.default_backend() / f"time_to_solve_{env}.json"
        turns = unfinished_turns(path)
        for seed in SEEDS[len(turns) :]:
            turns.append({name: seconds(command, env, seed) for name, command in COMMANDS.items()})
            record(path.stem, {"seconds": turns})
        for name in COMMANDS:
            times = [turn[name] for turn in turns if turn[name]]
            print(f"{env}, {name}: {len(times)} of {len(turns)} solved", times and spread(times))


if __name__ == "__main__":
    main()
