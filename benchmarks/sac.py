"""SAC's environment steps per second beside rejax's, on the same work in the same run.

    python benchmarks/sac.py

rejax runs in several ways that do that work, and the fastest is its figure.
Exits with status 1 if a target is missed.
"""

import itertools
import sys

import jax
import numpy as np
import rejax
from measuring import record, spread

import vime_jax as vj
from vime_jax.bench import repeated, side_by_side, training

PEER_SETTINGS = {
    "env": "Pendulum-v1",
    "num_envs": 16,
    "sac.hidden_sizes": [64, 64],
    "sac.batch_size": 256,
    "sac.updates_per_step": 1,
    "sac.buffer_size": 131_072,
}
PLAINEST_SETTINGS = {
    "vime.exact": False,
    "sac.explorer_discount_power": 1.0,
    "sac.explorer_n_step": "auto",
    "sac.window_bonus": "first",
    "sac.warmup_targets": "n-step",
}
DEFAULT = "the default: as the last, with batch 128"
PLAINEST = "the default with the network's gain alone"
# Each case's settings, and its target as a multiple of rejax's rate.
CASES = {
    "SAC": (PEER_SETTINGS | {"bonus": "none"}, 2),
    "SAC with VIME, one policy": (PEER_SETTINGS | {"sac.explorer": False}, 1.2),
    "SAC with VIME, explorer and exploiter": (PEER_SETTINGS, 0),
    DEFAULT: ({"env": "Pendulum-v1"}, 0),
    PLAINEST: ({"env": "Pendulum-v1"} | PLAINEST_SETTINGS, 0),
}
LEAST_SHARE_OF_PLAINEST = 0.75


# Its activation, its buffer's size, and whether JAX's own compiler options replace ours.
PEERS = list(itertools.product(("relu", "swish"), (10_000, 131_072), (False, True)))


def rejax_sac(activation, buffer_size, plain_compile):
    env, params = vj.envs.make("Pendulum-v1")
    sac = rejax.SAC.create(
        env=vj.interop.FiveValueEnv(env),
        env_params=params,
        num_envs=16,
        hidden_layer_sizes=(64, 64),
        batch_size=256,
        agent_kwargs={"activation": activation},
        buffer_size=buffer_size,
        fill_buffer=0,
    )
    state = sac.init_state(jax.random.key(0))
    workload = repeated(lambda: state, lambda _, state: sac.train_iteration(state), 16)
    return workload._replace(plain_compile=plain_compile)


def main():
    trials = side_by_side([rejax_sac(*peer) for peer in PEERS], rounds=7, seconds=0.3)
    best = PEERS[np.median(trials, axis=0).argmax()]
    workloads = [rejax_sac(*best), *(training(settings) for settings, _ in CASES.values())]
    peer, *ours = side_by_side(workloads, rounds=15, seconds=0.5).T
    rates, missed = dict(zip(CASES, ours, strict=True)), False
    print(f"rejax's SAC, at best {best}: {spread(peer)} steps/s")
    for name, (_, target) in CASES.items():
        goal = f", target {target}" if target else ""
        print(f"{name}: {spread(rates[name])} steps/s, {spread(rates[name] / peer)} times{goal}")
        missed |= np.median(rates[name] / peer) < target
    share = rates[DEFAULT] / rates[PLAINEST]
    print(f"the default over the last: {spread(share)}, target {LEAST_SHARE_OF_PLAINEST}")
    missed |= np.median(share) < LEAST_SHARE_OF_PLAINEST
    record("sac", {"best_of_rejax": best, "per_second": {"rejax": peer} | rates})
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
