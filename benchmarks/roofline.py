"""The gain and SAC's step against this machine's matrix-product rate and memory bandwidth.

    python benchmarks/roofline.py

Operations and bytes are the compiler's counts. Its bytes are those that each kernel reads and
writes, wherever they lie, so a program that stays in the cache can pass the bandwidth's bound.
"""

import jax
import jax.numpy as jnp
import numpy as np
from measuring import record

from vime_jax import bnn, envs, sac
from vime_jax.bench import model_problem, repeated, side_by_side

KEY = jax.random.key(0)


def product(rows, width):
    def step(_, state):
        return state[0] @ state[1], state[1]

    return lambda: (jnp.ones((rows, width)), jnp.eye(width)), step


def stream():
    return lambda: jnp.ones(2**27), lambda _, values: values + 1


def gain():
    def step(key, state):
        noise = bnn.sample_noise(key, state[0][0], 4096)
        return state[0], bnn.information_gain(*state[0], noise, bnn.gaussian())

    return lambda: (model_problem(4096, 64), jnp.zeros(4096)), step


def sac_step():
    config = sac.Config(batch_size=256, buffer_size=256, warmup_steps=0)
    agent = sac.Agent(*envs.make("Pendulum-v1"), config=config)
    return lambda: agent.init(KEY), lambda key, state: agent.run(key, state, 1)[0]


def counts(workload):
    """The operations and bytes of one repeat: the compiler counts the body of a loop once."""
    advance = jax.jit(workload.advance, donate_argnums=0)
    lowered = advance.lower(jax.eval_shape(workload.init), np.int32(1))
    return {
        # Counted before compiling, since the products then become calls into a library.
        "flops": lowered.cost_analysis()["flops"],
        "bytes": lowered.compile().cost_analysis()["bytes accessed"],
    }


def main():
    kernels = {
        "product 2048 × 2048 × 2048": product(2048, 2048),
        "product 4096 × 64 × 64": product(4096, 64),
        "product 256 × 64 × 64": product(256, 64),
        "adding 1 to 512 MB": stream(),
        "gain, batch 4096": gain(),
        "SAC step, batch 256": sac_step(),
    }
    workloads = [repeated(*each, 1) for each in kernels.values()]
    calls = np.median(side_by_side(workloads, 7, 0.4), 0)
    results = {
        name: counts(workload) | {"per_second": per_second}
        for name, workload, per_second in zip(kernels, workloads, calls, strict=True)
    }
    peak, bandwidth = (
        results[name][key] * results[name]["per_second"]
        for name, key in (("product 2048 × 2048 × 2048", "flops"), ("adding 1 to 512 MB", "bytes"))
    )
    print(f"{'':28}{'MFLOP':>9}{'MB':>8}{'µs':>9}{'GFLOP/s':>9}{'GB/s':>7}{'of bound':>10}")
    for name, result in results.items():
        flops, size, rate = result.values()
        share = max(flops / peak, size / bandwidth) * rate
        print(
            f"{name:28}{flops / 1e6:9.1f}{size / 1e6:8.1f}{1e6 / rate:9.0f}"
            f"{flops * rate / 1e9:9.1f}{size * rate / 1e9:7.1f}{share:10.0%}"
        )
    record("roofline", results)


if __name__ == "__main__":
    main()
