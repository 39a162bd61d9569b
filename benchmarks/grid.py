"""Time and memory of exact inference on large slippery grids.

    python benchmarks/grid.py

Exits with status 1 if any call takes a second or a gigabyte on the 100 × 100 grid, or if the cost
per state and step doubles with size.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from measuring import record

from vime_jax import tabular

SIZES = [(100, 200), (50, 200), (200, 200), (100, 50), (100, 800)]
ROUNDS = 3
CALLS = {
    "variational": lambda mdp, horizon: tabular.backward(mdp, horizon),
    "exact": lambda mdp, horizon: tabular.backward(mdp, horizon, backup="exact"),
    "marginals": lambda mdp, horizon: tabular.posterior_marginals(mdp, horizon),
    "occupancy": lambda mdp, horizon: tabular.occupancy(
        mdp, jnp.full_like(mdp.reward, 0.25), horizon
    ),
}


def timer(call, side, horizon):
    cells = "S" + "." * (side * side - 2) + "G"
    rows = [cells[start : start + side] for start in range(0, len(cells), side)]
    mdp = tabular.gridworld(rows, slip=0.2, sparse=True)
    program = jax.jit(call, static_argnums=1).lower(mdp, horizon).compile()
    memory = program.memory_analysis()

    def seconds():
        started = time.perf_counter()
        jax.block_until_ready(program(mdp))
        return time.perf_counter() - started

    return seconds, memory.temp_size_in_bytes + memory.output_size_in_bytes


def main():
    cases = [timer(call, *size) for size in SIZES for call in CALLS.values()]
    rounds = np.reshape(
        [run() for _ in range(ROUNDS) for run, _ in cases], (ROUNDS, len(SIZES), -1)
    )
    seconds = np.median(rounds, axis=0)
    memory = np.reshape([size for _, size in cases], seconds.shape).max(axis=1)
    each = seconds.sum(axis=1) / [side**2 * horizon for side, horizon in SIZES]
    for (side, horizon), times, size, cost in zip(SIZES, seconds, memory, each, strict=True):
        parts = ", ".join(f"{name} {value:.2f} s" for name, value in zip(CALLS, times, strict=True))
        print(
            f"{side} × {side}, horizon {horizon}: {parts}; at most {size / 1e6:.0f} MB; "
            f"together {1e9 * cost:.0f} ns per state and step"
        )
    content = {"side_and_horizon": SIZES, "calls": list(CALLS), "seconds": rounds, "bytes": memory}
    record("grid", content)
    return int(seconds[0].max() > 1 or memory[0] > 1e9 or each.max() > 2 * each.min())


if __name__ == "__main__":
    sys.exit(main())
