"""rejax's side of time_to_solve.py: train its SAC until it passes a mark, or exit with status 1.

python benchmarks/rejax_solve.py ENV SEED MARK
"""

import sys

import jax
import jax.numpy as jnp
import rejax

import vime_jax as vj

# The values that rejax publishes for each task, in its repository's configs/gymnax.
SHARED = {"agent_kwargs": {"activation": "swish"}, "buffer_size": 10_000, "fill_buffer": 256}
SETTINGS = {
    "Pendulum-v1": {
        "num_envs": 1,
        "learning_rate": 0.01,
        "polyak": 0.98,
        "normalize_observations": True,
        "total_timesteps": 10_000,
    },
    "MountainCarContinuous-v0": {
        "num_envs": 32,
        "num_epochs": 32,
        "learning_rate": 0.005,
        "total_timesteps": 50_000,
    },
}
# As in `vime-jax train`.
EVALUATIONS, EPISODES = 20, 64


def strong(leaf):
    return jnp.asarray(leaf, jnp.result_type(leaf)) if jax.typeof(leaf).weak_type else leaf


def main(name, seed, mark):
    env, params = vj.envs.make(name)
    env = vj.interop.FiveValueEnv(env)
    sac = rejax.SAC.create(env=env, env_params=params, **SHARED, **SETTINGS[name])
    iterations = sac.total_timesteps // sac.num_envs // EVALUATIONS

    @jax.jit
    def advance(state, key):
        state = jax.lax.fori_loop(0, iterations, lambda _, state: sac.train_iteration(state), state)
        task = (env, params, EPISODES, params.max_steps_in_episode)
        return state, rejax.evaluate.evaluate(sac.make_act(state), key, *task)[1].mean()

    init_key, *keys = jax.random.split(jax.random.key(int(seed)), 1 + EVALUATIONS)
    # A weak type in the first state would make the loop compile twice.
    init = jax.jit(lambda key: jax.tree.map(strong, sac.init_state(key)))
    state = init(init_key)
    for key in keys:
        state, score = advance(state, key)
        if score >= float(mark):
            return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
