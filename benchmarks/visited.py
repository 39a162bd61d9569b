"""Draw where SAC goes on the sparse mountain car, with and without VIME.

python benchmarks/visited.py
"""

from pathlib import Path

import jax
from matplotlib.figure import Figure

import vime_jax as vj

PICTURE = Path(__file__).parent.parent / "docs" / "figures" / "visited.png"
SEED, STEPS, NUM_ENVS = 1000, 32_000, 16


def visited(bonus):
    agent = vj.sac.Agent(*vj.envs.make("SparseMountainCar-v0"), bonus=bonus, num_envs=NUM_ENVS)

    def train(keys):
        state, _ = agent.run(keys[0], agent.init(keys[1]), STEPS // NUM_ENVS)
        return agent.visited(keys[2], state, STEPS)

    return jax.jit(train)(jax.random.split(jax.random.key(SEED), 3))


if __name__ == "__main__":
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (title, bonus) in zip(
        panels, [("SAC", None), ("SAC with VIME", vj.vime())], strict=True
    ):
        axes.scatter(*visited(bonus).T, s=1, alpha=0.25, linewidths=0)
        axes.axvline(0.5, color="C2", label="goal")
        axes.set(title=f"{title}, first {STEPS:,} steps", xlabel="position")
    panels[0].set_ylabel("velocity")
    panels[0].legend(loc="upper left")
    figure.savefig(PICTURE, dpi=90)
