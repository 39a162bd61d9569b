"""The closed-form gain beside its peers, on the same work in the same run.

    python benchmarks/gain.py

The PyTorch loop is included if torch is installed, as under `make torch-peer`.
Exits with status 1 if a target is missed.
"""

import importlib.util
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from measuring import record, spread

from vime_jax import bnn
from vime_jax.bench import model_problem

BATCH, WIDTH, STEP_SIZE, ROUNDS = 4096, 64, 0.01, 15
LIKELIHOOD = bnn.gaussian()


def closed_form(posterior, x, y, noise):
    return bnn.information_gain(posterior, x, y, noise, LIKELIHOOD, STEP_SIZE)


def per_example_gradients(posterior, x, y, noise):
    inverse_fisher = jax.tree.map(jnp.reciprocal, bnn.fisher(posterior))

    def loss(posterior, x, y, noise):
        output = bnn.forward(posterior, x[None], [zeta[:, None] for zeta in noise])
        return -LIKELIHOOD(output, y[None]).mean()

    def gain(x, y, noise):
        grads = jax.grad(loss)(posterior, x, y, noise)
        terms = jax.tree.map(lambda g, h: jnp.sum(g**2 * h), grads, inverse_fisher)
        return 0.5 * STEP_SIZE**2 * sum(jax.tree.leaves(terms))

    return jax.vmap(gain, (0, 0, 1))(x, y, noise)


def gain_with_noise(posterior, x, y, key):
    return closed_form(posterior, x, y, bnn.sample_noise(key, posterior, len(x)))


def forward_with_noise(posterior, x, y, key):
    return bnn.forward(posterior, x, bnn.sample_noise(key, posterior, len(x)))


def rate(call, rows, seconds=0.3):
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        jax.block_until_ready(call())
        calls += 1
    return rows * calls / elapsed


def main():
    problem, key = model_problem(BATCH, WIDTH), jax.random.key(1000)
    noise = bnn.sample_noise(key, problem[0], BATCH)
    calls, memory = {}, {}
    for function, last in (
        (closed_form, noise),
        (per_example_gradients, noise),
        (gain_with_noise, key),
        (forward_with_noise, key),
    ):
        program = jax.jit(function).lower(*problem, last).compile()
        calls[function.__name__] = (lambda p=program, last=last: p(*problem, last), BATCH)
        memory[function.__name__] = program.memory_analysis().temp_size_in_bytes
    exact = np.asarray(calls["per_example_gradients"][0]())
    errors = {"closed_form": np.abs(calls["closed_form"][0]() / exact - 1).max()}
    if importlib.util.find_spec("torch"):
        from torch_gain import TorchGain

        loop, x, y = TorchGain(problem[0], STEP_SIZE), *(np.array(a[:64]) for a in problem[1:])
        errors["torch_loop"] = np.abs(loop(x, y, noise) / exact[:64] - 1).max()
        calls["torch_loop"] = (lambda: loop(x, y), len(x))

    # Taking turns spreads any drift in the machine's speed over all of them.
    rounds = [[rate(*call) for call in calls.values()] for _ in range(ROUNDS)]
    rates = dict(zip(calls, np.transpose(rounds), strict=True))
    for name, values in rates.items():
        size = f", {memory[name] / 1e6:.1f} MB of temporaries" if name in memory else ""
        print(f"{name}: {spread(values)} transitions/s{size}")
    print(
        "largest relative difference from vmap(grad):", {k: f"{v:.1e}" for k, v in errors.items()}
    )
    record("gain", {"per_second": rates, "temporary_bytes": memory, "errors": errors})

    ours, theirs = "closed_form", "per_example_gradients"
    ratios = [
        ("speed over vmap(grad)", rates[ours] / rates[theirs], 60),
        ("memory of vmap(grad) over ours", memory[theirs] / memory[ours], 20),
        (
            "speed over a forward pass",
            rates["gain_with_noise"] / rates["forward_with_noise"],
            1 / 2,
        ),
    ]
    if "torch_loop" in rates:
        ratios += [("speed over PyTorch", rates["gain_with_noise"] / rates["torch_loop"], 400)]
    for name, values, target in ratios:
        print(f"{name}: {spread(values)}, target {target:.3g}")
    return int(any(np.median(values) < target for _, values, target in ratios))


if __name__ == "__main__":
    sys.exit(main())
