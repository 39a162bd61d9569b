"""How the cost of a step changes with the buffer's capacity and with the number of runs.

    python benchmarks/scaling.py

Exits with status 1 if either makes a run's step more than a fifth dearer.
"""

import sys

import numpy as np
from measuring import record, spread

from vime_jax.bench import side_by_side, training

MAX_RATIO = 1.2


def case(capacity=10_000, seeds=1):
    sizes = {"sac.buffer_size": capacity, "vime.pool_size": capacity}
    return {"env": "Pendulum-v1", "seeds": seeds} | sizes


CASES = {
    "1 run, capacity 1e4": case(),
    "1 run, capacity 1e6": case(capacity=1_000_000),
    "8 runs, capacity 1e4": case(seeds=8),
    "64 runs, capacity 1e4": case(seeds=64),
}


def main():
    rates = side_by_side([training(settings) for settings in CASES.values()], 9, seconds=1).T
    for name, own in zip(CASES, rates, strict=True):
        print(
            f"{name}: {spread(own)} steps/s; a step costs {spread(rates[0] / own)} of the first's"
        )
    record("scaling", {"per_second": dict(zip(CASES, rates, strict=True))})
    return int(np.median(rates[0] / rates, axis=1).max() > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
