"""A user's bonus of the plainest kind, with only `init`, `update` and `score`."""

import jax.numpy as jnp

import vime_jax as vj

LOW, HIGH = (-1.2, -0.07), (0.6, 0.07)


def mountain_car(num_actions=None, bins=20):
    """1 / √(1 + visits) of a grid's cell of position and speed."""

    def cell(obs):
        unit = (obs - jnp.array(LOW)) / (jnp.array(HIGH) - jnp.array(LOW))
        row, column = jnp.moveaxis(jnp.clip((unit * bins).astype(int), 0, bins - 1), -1, 0)
        return row * bins + column

    def init(key, example):
        return jnp.zeros(bins * bins)

    def score(key, visits, transitions, mask=None):
        novelty = (1 + visits[cell(transitions.next_obs)]) ** -0.5
        return novelty if mask is None else jnp.where(mask, novelty, 0)

    def update(key, visits, transitions, mask=None):
        info = vj.BonusInfo(score(key, visits, transitions, mask), {})
        return visits.at[cell(transitions.next_obs)].add(1 if mask is None else mask), info

    return vj.Bonus(init, update, score)
