"""The aims for one H100, and whether reduced-precision products spoil the gain.

    python benchmarks/accelerator.py [--parts PART ...] [--small]

--small shrinks every size, so that the script itself can be checked on a CPU.
"""

import argparse
import tempfile
import time

import jax
import numpy as np
import scipy.stats
from gain import closed_form
from measuring import record, spread

from vime_jax import bench, bnn, experiment

# Storage for a default run's steps and no more, so that every loop fits on the card at once.
MANY = {"seeds": 1024, "steps": 100_000}
LOOPS = {
    "one policy, batch 256, 1,024 runs": MANY | {"sac.explorer": False, "sac.batch_size": 256},
    "plain SAC, 1,024 runs": MANY | {"bonus": "none"},
    "the default, 1,024 runs": MANY,
    "the default, 32 runs": {"seeds": 32},
    "the default, one run": {},
    "the default, one run of 1,024 environments": {"num_envs": 1024},
    "PPO with VIME, one run of 1,024 environments": {"agent": "ppo", "num_envs": 1024},
}


def precision(is_small):
    """The gain at the device's default precision, such as TF32, against full float32."""
    batch = 256 if is_small else 4096
    problem = bench.model_problem(batch, 64)
    noise = bnn.sample_noise(jax.random.key(1000), problem[0], batch)
    default = np.asarray(jax.jit(closed_form)(*problem, noise))
    with jax.default_matmul_precision("highest"):
        exact = np.asarray(jax.jit(closed_form)(*problem, noise))
    median, tail = np.percentile(np.abs(default / exact - 1), [50, 99])
    ranks = scipy.stats.spearmanr(default, exact).statistic
    print(f"gain's relative error: median {median:.1e}, 99th percentile {tail:.1e}; ρ {ranks:.5f}")
    return {"median_error": median, "error_99": tail, "spearman": ranks}


def throughput(is_small):
    """Transitions through the gain, and then environment steps over all runs."""
    workloads = {"the gain, batch 1,048,576": bench.gain(4096 if is_small else 2**20, 64)}
    sizes = {"seeds": 2, "num_envs": 16} if is_small else {}
    for name, settings in LOOPS.items():
        workloads[name] = bench.training({"env": "Pendulum-v1"} | settings | sizes)
    rounds = bench.side_by_side(list(workloads.values()), rounds=5, seconds=0.3)
    rates = dict(zip(workloads, rounds.T, strict=True))
    for name, values in rates.items():
        print(f"{name}: {spread(values)} a second")
    return {"per_second": rates}


def mountain_cars(is_small):
    seeds = 2 if is_small else 1024
    settings = {"seed": 1000, "seeds": seeds, "eval_every": 100, "no_compile_cache": True}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        summary = experiment.train(**settings, out=folder).summary
        seconds = time.perf_counter() - started
    solved = sum((run["eval_return"] or 0) >= 90 for run in summary["runs"])
    print(
        f"MountainCarContinuous: {solved:,} of {seeds:,} seeds solved in {seconds:.0f} s, of which "
        f"{summary['compile_seconds']:.0f} s compiling"
    )
    timings = {name: summary[name] for name in ("compile_seconds", "steps_per_second")}
    return {"seeds": seeds, "solved": solved, "seconds": seconds} | timings


PARTS = {part.__name__: part for part in (precision, throughput, mountain_cars)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", action="store_true")
    arguments = parser.parse_args()
    if jax.default_backend() == "cpu" and not arguments.small:
        parser.error("JAX sees no GPU or TPU; install the cuda or the tpu extra")
    for name in arguments.parts:
        results = PARTS[name](arguments.small)
        if not arguments.small:
            record(name, results)
