"""Our plain PPO beside rejax's at the same settings: the final return, and steps per second.

    python benchmarks/ppo_peer.py returns
    python benchmarks/ppo_peer.py speed

Both are scored by sampled actions, since that is how rejax's policy acts. Exits with status 1 if
ours falls short.
"""

import argparse
import sys

import jax
import numpy as np
import rejax
from measuring import record, spread

import vime_jax as vj
from vime_jax.bench import repeated, side_by_side, training

NUM_ENVS, EPISODES, SEEDS = 16, 128, range(1000, 1010)
STEPS = {"CartPole-v1": 204_800, "Pendulum-v1": 409_600}
CONFIG = vj.ppo.Config(entropy_weight=0.01)


def peer(name):
    env, params = vj.envs.make(name)
    return rejax.PPO.create(
        env=vj.interop.FiveValueEnv(env),
        env_params=params,
        total_timesteps=STEPS[name],
        eval_freq=STEPS[name],
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "relu", "hidden_layer_sizes": CONFIG.hidden_sizes},
        num_envs=NUM_ENVS,
        num_steps=CONFIG.rollout_length,
        num_epochs=CONFIG.epochs,
        num_minibatches=CONFIG.minibatches,
        learning_rate=CONFIG.learning_rate,
        gamma=CONFIG.discount,
        gae_lambda=CONFIG.gae_lambda,
        clip_eps=CONFIG.clip,
        ent_coef=CONFIG.entropy_weight,
        vf_coef=CONFIG.value_weight,
        max_grad_norm=CONFIG.max_gradient_norm,
        normalize_observations=CONFIG.normalize_observations,
        normalize_rewards=CONFIG.normalize_rewards,
    )


def returns(name):
    theirs = peer(name)
    ours = vj.ppo.Agent(*vj.envs.make(name), num_envs=NUM_ENVS, config=CONFIG)

    def score(act, key):
        task = theirs.env, theirs.env_params
        limit = theirs.env_params.max_steps_in_episode
        return rejax.evaluate.evaluate(act, key, *task, EPISODES, limit)[1].mean()

    def train_ours(key):
        init_key, run_key, score_key = jax.random.split(key, 3)
        state, _ = ours.run(run_key, ours.init(init_key), STEPS[name] // NUM_ENVS)
        policy = ours.policy(state)
        return score(lambda obs, key: policy(obs, key), score_key)

    def train_theirs(key):
        train_key, _, score_key = jax.random.split(key, 3)
        return score(theirs.make_act(theirs.train(train_key)[0]), score_key)

    results = {}
    for label, train in (("ours", jax.jit(train_ours)), ("rejax", jax.jit(train_theirs))):
        results[label] = np.array([train(jax.random.key(seed)) for seed in SEEDS])
        print(f"{name}, {label}: mean {results[label].mean():.1f}, {results[label].round()}")
    lead = results["ours"] - results["rejax"]
    return results, lead.mean() < -2 * lead.std(ddof=1) / len(lead) ** 0.5


def speed(name):
    theirs = peer(name)
    # Its state has its final types only after an iteration.
    state = jax.jit(theirs.train_iteration)(theirs.init_state(jax.random.key(0)))
    workloads = [
        training(
            {
                "env": name,
                "agent": "ppo",
                "bonus": "none",
                "num_envs": NUM_ENVS,
                "ppo": vars(CONFIG),
            }
        ),
        repeated(lambda: state, lambda _, s: theirs.train_iteration(s), theirs.iteration_size),
    ]
    ours, peers = side_by_side(workloads, rounds=9, seconds=1).T
    print(f"{name}: {spread(ours)} steps/s, {spread(ours / peers)} times rejax's {spread(peers)}")
    return {"ours": ours, "rejax": peers}, np.median(ours / peers) < 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["returns", "speed"])
    part = parser.parse_args().part
    results, missed = zip(*map(returns if part == "returns" else speed, STEPS), strict=True)
    record(f"ppo_peer_{part}", dict(zip(STEPS, results, strict=True)))
    sys.exit(int(any(missed)))
