"""This checkout's speed beside that of the release 540e8c3, which git must hold.

    python benchmarks/release.py [steps] [compiling]

Each version has a process of its own, and they take turns. One commit differs from itself by a
tenth, so the best of the turns is kept. Exits with status 1 if a target is missed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import record

RELEASE, HERE = "540e8c3", Path(__file__).resolve().parent
# The set-up of sac.py. Each case has whether there is a bonus, and its other settings.
SHARED = {"batch_size": 256, "updates_per_step": 1, "buffer_size": 131_072, "warmup_steps": 0}
CASES = {
    "SAC": (False, SHARED),
    "SAC with VIME, one policy": (True, SHARED | {"explorer": False}),
    "SAC with VIME, explorer and exploiter": (True, SHARED),
    "the default": (True, {"warmup_steps": 0}),
}
TURNS, COMMANDS = 12, 3
LEAST_SPEED, MOST_COMPILING, MOST_SECOND_START = 1.3, 0.75, 0.5


def in_version(source, *arguments, **options):
    """Python, with the package from the folder `source`."""
    environment = os.environ | {"PYTHONPATH": str(source)} | options.pop("env", {})
    return subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **options)


def steps(sources):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    results, missed = {}, False
    for name, case in CASES.items():
        arguments = (HERE / "sac_turns.py", json.dumps(case))
        processes = [in_version(source, *arguments, **pipes) for source in sources]
        for process in processes:
            process.stdout.readline()

        def take_turn(process):
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        rates = np.array([[take_turn(process) for process in processes] for _ in range(TURNS)])
        for process in processes:
            process.communicate()
        (before, now), results[name] = rates.max(axis=0), rates
        print(f"{name}: {before:,.0f} to {now:,.0f} steps/s, {now / before:.2f} times", flush=True)
        missed |= now / before < LEAST_SPEED
    return results, missed


def command(source, cache):
    """A default run's seconds of compiling, and those until it starts to train."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ("-m", "vime_jax", "train", "--out", "run")
        options = {"cwd": folder, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        started = time.perf_counter()
        with in_version(source, *flags, env={"XDG_CACHE_HOME": cache}, **options) as process:
            # The progress bar appears with the first step.
            next(line for line in process.stderr if "%" in line)
            start = time.perf_counter() - started
            process.stderr.read()
        return json.loads(Path(folder, "run", "summary.json").read_bytes())[
            "compile_seconds"
        ], start


def compiling(sources):
    turns = []
    for _ in range(COMMANDS):
        with tempfile.TemporaryDirectory() as cache:
            turns.append([command(source, cache) for source in (*sources, sources[-1])])
    (before, _), (cold, first), (_, second) = np.min(turns, axis=0)
    print(f"compiling: {before:.1f} to {cold:.1f} s, {cold / before:.2f} times")
    print(f"until training: {first:.1f} s, then {second:.1f} s, {second / first:.2f} times")
    missed = cold / before > MOST_COMPILING or second / first > MOST_SECOND_START
    return dict(zip(("release", "cold", "again"), np.swapaxes(turns, 0, 1), strict=True)), missed


def main():
    missed = False
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "vime_jax"], cwd=HERE.parent)
        subprocess.run(["tar", "x", "-C", release], input=archive, check=True)
        for part in (steps, compiling):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                result, is_missed = part((release, HERE.parent))
                record(f"release_{part.__name__}", result)
                missed |= is_missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
