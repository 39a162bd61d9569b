"""How often a uniformly random policy is rewarded on each sparse task.

python benchmarks/random_policy.py [TASK ...]
"""

import sys

import jax
import jax.numpy as jnp

import vime_jax as vj

EPISODES = {
    "SparseMountainCar-v0": 10_000,
    "SparseCartPoleSwingup-v0": 10_000,
    "SparseDoublePendulum-v0": 10_000,
    "SparsePointMaze-v0": 10_000,
    "AcrobotSwingupSparse": 500,
    "SparseCheetah-v0": 200,
}


def rewarded_episodes(env, params, episodes):
    def episode(key):
        def step(carry, keys):
            state, running = carry
            action = env.action_space(params).sample(keys[0])
            _, state, reward, terminated, _ = env.step_env(keys[1], state, action, params)
            return (state, running & ~terminated), running & (reward > 0)

        keys = jax.random.split(key, (params.max_steps_in_episode + 1, 2))
        start = (env.reset(keys[0, 0], params)[1], jnp.ones((), bool))
        return jax.lax.scan(step, start, keys[1:])[1].any()

    return jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(1000), episodes)).sum()


if __name__ == "__main__":
    for name in sys.argv[1:] or EPISODES:
        count = rewarded_episodes(*vj.envs.make(name), EPISODES[name])
        print(f"{name}: {count} of {EPISODES[name]:,} episodes", flush=True)
