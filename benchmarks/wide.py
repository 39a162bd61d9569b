"""Wide observations: the peak memory of whole commands, and what the bonus adds to a step.

    python benchmarks/wide.py [freeway] [image] [cost]

Exits with status 1 if a target is missed.
"""

import os
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from gymnax.wrappers.purerl import GymnaxWrapper
from jobs import measure
from measuring import record, spread

import vime_jax as vj
from vime_jax.bench import side_by_side, training

SIDE = 64
MOST_COST = 3
# Each job's flags, and its limit in gigabytes.
JOBS = {
    "freeway": ("--env Freeway-MinAtar --steps 16000 --seed 1000", 1.8),
    "image": ("--env wide:PicturedMaze --steps 100000 --seed 1000 --eval-every 50", 2),
}


class PicturedMaze(GymnaxWrapper):
    """SparsePointMaze-v0 as bytes [64, 64, 3]: the walls, the goal and the point."""

    def __init__(self):
        super().__init__(vj.envs.make("SparsePointMaze-v0")[0])

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return self.draw(obs), state

    def step(self, key, state, action, params=None):
        obs, *outcome, info = self._env.step(key, state, action, params)
        final = self.draw(info["final_observation"])
        return self.draw(obs), *outcome, info | {"final_observation": final}

    def observation_space(self, params=None):
        return spaces.Box(0, 255, (SIDE, SIDE, 3), jnp.uint8)

    def draw(self, obs):
        line = (np.arange(SIDE) + 0.5) * len(self.cells) / SIDE
        cells = self.cells[np.ix_(line.astype(int), line.astype(int))]
        point = jnp.exp(-((line[:, None] - obs[0]) ** 2 + (line - obs[1]) ** 2) / 0.2)
        return (255 * jnp.stack([cells == "#", cells == "G", point], axis=-1)).astype(jnp.uint8)


def cost():
    workloads = [training({"env": "Freeway-MinAtar", "bonus": name}) for name in ("none", "vime")]
    plain, curious = side_by_side(workloads, rounds=9, seconds=1).T
    print(f"Freeway: {spread(plain)} steps/s; with VIME a step costs {spread(plain / curious)}")
    return {"plain": plain, "vime": curious}, np.median(plain / curious) > MOST_COST


def job(name):
    flags, limit = JOBS[name]
    result = measure(flags)
    print(f"{name}: {result}; limit {limit} GB", flush=True)
    return result, result["gigabytes"] > limit


def main():
    # The commands find `PicturedMaze` in their working directory.
    os.chdir(Path(__file__).parent)
    missed = False
    # The jobs go first: Linux starts a child's peak memory at its parent's, which `cost` raises.
    for name in sorted(sys.argv[1:] or [*JOBS, "cost"], key=lambda name: name == "cost"):
        result, is_missed = cost() if name == "cost" else job(name)
        record(f"wide_{name}", result)
        missed |= is_missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
