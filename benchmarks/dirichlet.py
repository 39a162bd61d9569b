"""How the BNN's gain ranks transitions, against the exact Dirichlet gain on the same data.

    python benchmarks/dirichlet.py

Both beliefs see a random walk in a slippery 6 × 6 grid. Both then score every transition that the
grid allows, seen or not. The default bonus, with its exact beliefs, is the last case.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from measuring import record, spread

import vime_jax as vj
from vime_jax import tabular

GRID = tabular.gridworld(["S....."] + ["......"] * 5, slip=0.2)
STATES, ACTIONS = GRID.reward.shape
EPISODES, HORIZON, DRAWS, SEEDS = 100, 20, 128, range(1000, 1010)
POSSIBLE = np.nonzero(GRID.transition)
CASES = {
    "categorical": {"exact": False, "likelihood": "categorical"},
    "gaussian": {"exact": False},
    "default": {},
}


def one_hot(state, action, next_state):
    return vj.Transition(jax.nn.one_hot(state, STATES), action, jax.nn.one_hot(next_state, STATES))


@functools.partial(jax.jit, static_argnums=1)
def gains(key, case):
    keys = jax.random.split(key, 4)
    uniform = jnp.full((STATES, ACTIONS), 1 / ACTIONS)
    states, actions = tabular.sample_policy(keys[0], GRID, uniform, HORIZON + 1, count=EPISODES)
    seen = (states[:, :-1], actions[:, :-1], states[:, 1:])
    counts = jnp.zeros_like(GRID.transition).at[seen].add(1)
    exact = tabular.dirichlet_gain(counts + 1 / STATES)[POSSIBLE]

    bonus = vj.vime(num_actions=ACTIONS, fit_steps=5000, **CASES[case])
    state = bonus.init(keys[1], one_hot(0, 0, 0))
    state, _ = bonus.update(keys[2], state, one_hot(*seen))
    scores = jax.vmap(lambda key: bonus.score(key, state, one_hot(*POSSIBLE)))
    return exact, scores(jax.random.split(keys[3], DRAWS)).mean(axis=0)


if __name__ == "__main__":
    results = {}
    for case in CASES:
        pairs = (gains(jax.random.key(seed), case) for seed in SEEDS)
        results[case] = np.array([scipy.stats.spearmanr(*pair).statistic for pair in pairs])
        print(f"{case}: Spearman's ρ {spread(results[case])} over {len(SEEDS)} seeds")
    record("dirichlet", {"seeds": list(SEEDS), "spearman": results})
