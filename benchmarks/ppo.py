"""The bonus in two PPOs, the notebook's and rejax's: how often they solve, and what it costs.

python benchmarks/ppo.py learning    # mountain car, with and without the bonus
python benchmarks/ppo.py cost        # an iteration over 1,024 environments

The second exits with status 1 if the default bonus misses its target.
"""

import argparse
import functools
import json
import sys
from pathlib import Path

import jax
import numpy as np
import rejax
from measuring import record, spread

import vime_jax as vj
from vime_jax.bench import repeated, side_by_side

NOTEBOOK = Path(__file__).parent.parent / "notebooks" / "3_your_own_agent.ipynb"
# Each host's pass mark and η: the notebook trains on SparseMountainCar-v0, where the goal pays 1,
# and rejax on MountainCarContinuous-v0, where it pays 100.
SOLVED, ETA = {"notebook": 0.9, "rejax": 90}, {"notebook": 0.002, "rejax": 0.1}
MAX_COST = 1.5


@functools.cache
def notebook():
    """The names that the notebook's PPO cells define."""
    cells = json.loads(NOTEBOOK.read_bytes())["cells"]
    names = {"__name__": __name__}
    for cell in cells:
        if "ppo" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), names)
    return names


def rejax_ppo(bonus, **settings):
    env, params = vj.envs.make("MountainCarContinuous-v0")
    defaults = {
        "total_timesteps": 307_200,
        "eval_freq": 307_200,
        "num_envs": 32,
        "num_epochs": 4,
        "num_minibatches": 8,
        "learning_rate": 1e-3,
        "ent_coef": 0.0,
        "normalize_observations": True,
        "skip_initial_evaluation": True,
    }
    view = vj.interop.FiveValueEnv(env)
    ppo = rejax.PPO.create(env=view, env_params=params, **defaults | settings)
    return vj.interop.rejax_with_bonus(ppo, bonus, ETA["rejax"]) if bonus else ppo


def learning(seeds):
    def ours(bonus, key):
        return notebook()["train_ppo"](key, bonus, ETA["notebook"])[-1]

    def theirs(bonus, key):
        return rejax_ppo(bonus).train(key)[1][1].mean()

    results = {}
    for host, train in (("notebook", ours), ("rejax", theirs)):
        for name, bonus in (("vime", vj.vime()), ("none", None)):
            compiled = jax.jit(functools.partial(train, bonus))
            returns = [round(compiled(jax.random.key(seed)).item(), 2) for seed in seeds]
            results[f"{host}, {name}"] = returns
            solved = sum(value >= SOLVED[host] for value in returns)
            print(f"{host}, {name}: {solved} of {len(seeds)} solved; {returns}", flush=True)
    return {"seeds": list(seeds), "eta": ETA, "returns": results}


def cost(num_envs=1024):
    def ours(bonus):
        init, iterate, _ = notebook()["make_ppo"](bonus, ETA["notebook"], num_envs)
        return repeated(lambda: init(jax.random.key(0)), lambda k, state: iterate(state, k)[0], 1)

    def theirs(bonus):
        ppo = rejax_ppo(bonus, num_envs=num_envs)
        state = ppo.init_state(jax.random.key(0))
        return repeated(lambda: state, lambda _, state: ppo.train_iteration(state), 1)

    results, missed = {}, False
    for host, build in (("notebook", ours), ("rejax", theirs)):
        workloads = [build(bonus) for bonus in (None, vj.vime(), vj.vime(exact=False))]
        plain, curious, network = side_by_side(workloads, rounds=7, seconds=1).T
        results[host] = {"plain": plain, "vime": curious, "network_alone": network}
        print(
            f"{host}: {1 / np.median(plain):.2f} s an iteration, and with VIME "
            f"{spread(plain / curious)} times that (target {MAX_COST}); with the network's gain "
            f"alone, {spread(plain / network)}"
        )
        missed |= np.median(plain / curious) > MAX_COST
    record("ppo_cost", {"per_second": results})
    return int(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["learning", "cost"])
    if parser.parse_args().part == "cost":
        sys.exit(cost())
    record("ppo_learning", learning(range(1000, 1010)))
