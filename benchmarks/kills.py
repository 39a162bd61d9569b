"""Kill a run 20 times at random moments, and compare what it becomes with an unbroken one.

    python benchmarks/kills.py

Every third kill waits for a save to be in progress. Exits with status 1 if any bit differs.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

KILLS, STEPS = 20, 320_000
TRAIN = f"train --steps {STEPS} --seed 1000 --checkpoint-seconds 0.3 --sac.buffer-size 32768"


def start(arguments, cache):
    command = [sys.executable, "-m", "vime_jax", *arguments, "--compile-cache", cache]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_until(condition, process):
    while not condition():
        if process.poll() is not None:
            sys.exit(f"the run ended with status {process.returncode} before it could be killed")
        time.sleep(0.001)


def saved_steps(folder):
    return max((int(path.name) for path in folder.glob("checkpoints/[0-9]*")), default=0)


def outcome(folder):
    state = ocp.PyTreeCheckpointer().restore(folder / "checkpoints" / str(STEPS) / "state")
    return {
        "state": [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state)],
        "metrics": (folder / "metrics.csv").read_bytes(),
        "summary": json.loads((folder / "summary.json").read_bytes())["runs"],
    }


def main(workspace):
    unbroken, broken, cache = (workspace / name for name in ("unbroken", "broken", "cache"))
    start([*TRAIN.split(), "--out", unbroken], cache).wait()
    chance, partial = random.Random(1000), broken / "checkpoints" / "partial"
    for kill in range(KILLS):
        before = saved_steps(broken)
        process = start(["resume", broken] if kill else [*TRAIN.split(), "--out", broken], cache)
        wait_until((broken / "config.toml").exists, process)
        if kill % 5 == 0:
            time.sleep(chance.uniform(0, 8))
        else:
            wait_until(lambda before=before: saved_steps(broken) > before, process)
            time.sleep(chance.uniform(0, 0.5))
            if kill % 3 == 0:
                wait_until(partial.exists, process)
                time.sleep(chance.uniform(0, 0.03))
        process.kill()
        process.wait()
        was_saving = partial.exists() and saved_steps(broken) > before
        saving = ", during a save" if was_saving else ""
        print(f"kill {kill + 1}: {saved_steps(broken):,} steps saved{saving}", flush=True)
    start(["resume", broken], cache).wait()
    expected, got = outcome(unbroken), outcome(broken)
    print({name: "equal" if got[name] == expected[name] else "DIFFERS" for name in expected})
    return int(got != expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
