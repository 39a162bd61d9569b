"""The wall time and peak memory of whole `vime-jax train` commands, on Linux.

    python benchmarks/jobs.py [NAME ...]

"default" has no arguments. The others are small runs, more numerous or longer. Exits with status 1
if a target is missed.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import record

SMALL = """--env Pendulum-v1 --sac.hidden-sizes 32 32 --sac.batch-size 32 --sac.buffer-size 32768
    --vime.hidden-sizes 16 --vime.batch-size 32 --vime.pool-size 32768 --eval-episodes 16
    --eval-every 100 --seed 1000"""
JOBS = {
    "default": "",
    "16-runs": f"{SMALL} --steps 5e3 --seeds 16",
    "160-runs": f"{SMALL} --steps 5e3 --seeds 160",
    "256-runs": f"{SMALL} --steps 5e3 --seeds 256",
    "100k-steps": f"{SMALL} --steps 1e5",
    "1M-steps": f"{SMALL} --steps 1e6",
}
LIMITS = {
    "default": {"seconds": 180, "gigabytes": 2, "compile_seconds": 15},
    "256-runs": {"gigabytes": 8},
}
TENFOLD = {"160-runs": "16-runs", "1M-steps": "100k-steps"}


def measure(flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "vime_jax", "train", *flags.split(), "--out", folder]
        command.append("--no-compile-cache")
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            raise subprocess.CalledProcessError(status, command)
        summary = json.loads(Path(folder, "summary.json").read_bytes())
        with Path(folder, "metrics.csv").open() as file:
            solved = (row for row in csv.DictReader(file) if float(row["eval_return"] or 0) >= 90)
            solved_at = next((int(row["env_steps"]) for row in solved), None)
    return {
        "seconds": round(seconds, 1),
        "gigabytes": round(usage.ru_maxrss * 1024 / 1e9, 2),
        "compile_seconds": round(summary["compile_seconds"], 1),
        "steps_per_second": round(summary["steps_per_second"]),
        "first_step_with_return_90": solved_at,
    }


def main():
    results, missed = {}, False
    for name in sys.argv[1:] or JOBS:
        result = results[name] = measure(JOBS[name])
        limits = LIMITS.get(name, {})
        if smaller := results.get(TENFOLD.get(name)):
            limits = {key: round(10 * smaller[key], 1) for key in ("seconds", "gigabytes")}
        missed |= any(result[key] > limit for key, limit in limits.items())
        print(f"{name}: {result}; limits {limits or 'none'}", flush=True)
    if results.keys() == JOBS.keys():
        record("jobs", results)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
