"""What a researcher would bring to the runner, written against public names alone."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.tree_util import Partial

import vime_jax as vj


def counts(num_actions=None, bins=16, pay=1.0, metric="cells"):
    """Pays pay / √(1 + visits) by the first feature of the successor."""

    def cell(transitions):
        return jnp.floor(4 * transitions.next_obs[..., 0]).astype(int) % bins

    def init(key, example):
        return jnp.zeros(bins, jnp.float32)

    def score(key, visits, transitions, mask=None):
        novelty = pay * (1 + visits[cell(transitions)]) ** -0.5
        return novelty if mask is None else jnp.where(mask, novelty, 0)

    def update(key, visits, transitions, mask=None):
        info = vj.BonusInfo(score(key, visits, transitions, mask), {metric: (visits > 0).sum()})
        return visits.at[cell(transitions)].add(1 if mask is None else mask), info

    return vj.Bonus(init, update, score)


def position(num_actions=None):
    """Has no state at all, and pays the successor's first feature."""

    def score(key, state, transitions, mask=None):
        return transitions.next_obs[..., 0]

    def update(key, state, transitions, mask=None):
        return state, vj.BonusInfo(score(key, state, transitions), {})

    return vj.Bonus(lambda key, example: (), update, score)


def step_in_episode(num_actions=None):
    """Pays 1 for an episode's first step, 2 for its second, and so on."""

    def score(key, state, transitions, mask=None):
        return jnp.ones(transitions.obs.shape[:-1], jnp.float32)

    def update(key, state, transitions, mask=None):
        return state, vj.BonusInfo(score(key, state, transitions), {})

    def step(key, state, steps, transition):
        return steps + 1, steps + 1

    episodic = vj.bonuses.Episodic(lambda state: 0.0, step)
    return vj.Bonus(lambda key, example: (), update, score).with_episodic(episodic)


class Climber(vj.agents.RolloutAgent):
    """Takes one action everywhere, and moves it towards the noise that paid."""

    def __init__(self, env, env_params, *, rate=1.0, **options):
        super().__init__(env, env_params, rollout_length=3, **options)
        self.rate = rate

    def init_learner(self, key, obs):
        return jnp.zeros(1)

    def act(self, key, learner, obs, memory):
        noise = jax.random.normal(key, (self.num_envs, 1))
        return vj.agents.Choice(jnp.tanh(learner + noise), notes=noise)

    def learn(self, key, learner, rollout):
        slope = jnp.mean((rollout.reward + rollout.bonus)[..., None] * rollout.notes)
        return learner + self.rate * slope, {"slope": slope}

    def policy(self, state):
        return Partial(lambda mean, obs: jnp.tanh(mean), state.learner)


class ClosesOverItsWeights(Climber):
    def policy(self, state):
        return Partial(lambda obs: jnp.tanh(state.learner))


class HasABareFunction(Climber):
    def policy(self, state):
        return lambda obs: jnp.zeros(1)


class Gated(nn.Module):
    """None of its layers is called Dense_n, and one weight belongs to no layer."""

    outputs: int

    @nn.compact
    def __call__(self, x):
        hidden = nn.LayerNorm(name="norm")(nn.Dense(4, name="trunk")(x))
        gate = self.param("gate", nn.initializers.ones, (4,))
        return nn.Dense(self.outputs, name="head")(gate * jnp.tanh(hidden))


class TooNarrow(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs - 1)(x)


class Doubling(nn.Module):
    def __call__(self, obs):
        return 2 * obs[:, :1]
