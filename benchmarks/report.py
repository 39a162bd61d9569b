"""How long `vime-jax report` takes on studies of 100 to 2,000 runs.

    python benchmarks/report.py

One small group is trained, and its folder stands in for all the others. Exits with status 1 if a
target is missed.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import record

from vime_jax import experiment

SEEDS, METHODS, MOST_SECONDS = 10, 5, 60
SETTINGS = {"env": "Pendulum-v1", "seeds": SEEDS, "steps": 4000, "sac": {"hidden_sizes": [8]}}


def seconds(work, trained, tasks):
    folder = work / f"study-{tasks}"
    config = (trained / "config.toml").read_text(encoding="utf-8")
    groups = [
        {
            "folder": f"{task}-{method}",
            "point": {"task": f"task {task}", "method": f"method {method}"},
            "config": config,
        }
        for task in range(tasks)
        for method in range(METHODS)
    ]
    for group in groups:
        shutil.copytree(trained, folder / group["folder"])
    (folder / "study.json").write_text(json.dumps({"format": 2, "groups": groups}))
    started = time.perf_counter()
    command = [sys.executable, "-m", "vime_jax", "report", folder, "--out", folder / "page"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return round(time.perf_counter() - started, 1)


def main():
    with tempfile.TemporaryDirectory() as work:
        trained = experiment.train(**SETTINGS, out=Path(work, "one")).folder
        times = {n * METHODS * SEEDS: seconds(Path(work), trained, n) for n in (2, 10, 20, 40)}
    print({f"{runs:,} runs": f"{taken} s" for runs, taken in times.items()})
    record("report", {"seconds": times})
    return int(times[1000] > MOST_SECONDS or times[2000] > 2 * times[1000])


if __name__ == "__main__":
    sys.exit(main())
