"""Drawing trajectories, from the posterior or from a policy in the real MDP."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.tabular._mdp import MDP, Model, check_horizon, check_temperature, prepare
from vime_jax.tabular._messages import check_policy, sweep
from vime_jax.tabular._soft import soft_max


class Trajectories(NamedTuple):
    """Integer `states` and the `actions` taken in them, both [count, T]."""

    states: jax.Array
    actions: jax.Array


def sample_posterior(
    key: jax.Array,
    mdp: MDP,
    horizon: int,
    temperature: ArrayLike = 1.0,
    action_prior: ArrayLike | None = None,
    *,
    count: int = 1,
) -> Trajectories:
    """`count` trajectories from p(τ | O_1:T), which favours lucky starts and transitions too."""
    model = prepare(mdp, action_prior)
    alpha = check_temperature(temperature, model)
    result = sweep(model, alpha, check_horizon(horizon), "exact")
    count = number("count", count, int, at_least=1)
    return _sample(key, model, result.policy, result.v, alpha, count)


def sample_policy(
    key: jax.Array, mdp: MDP, policy: ArrayLike, horizon: int | None = None, *, count: int = 1
) -> Trajectories:
    """`count` trajectories of `policy` under the true dynamics. See `occupancy` for its shape."""
    model = prepare(mdp)
    by_step = check_policy(model, policy, horizon)
    count = number("count", count, int, at_least=1)
    return _sample(key, model, by_step, jnp.zeros_like(by_step[..., 0]), jnp.ones(()), count)


def draw(key: jax.Array, probabilities: jax.Array) -> jax.Array:
    return jax.random.categorical(key, jnp.log(probabilities)).astype(jnp.int32)


@functools.partial(jax.jit, static_argnums=5)
def _sample(
    key: jax.Array, model: Model, policy: jax.Array, v: jax.Array, alpha: jax.Array, count: int
) -> Trajectories:
    """Trajectories in which the chance of entering a state at step t is tilted by exp(v_t / α)."""

    def trajectory(key: jax.Array) -> Trajectories:
        def step(state: jax.Array, now: tuple[jax.Array, ...]) -> tuple[jax.Array, Trajectories]:
            keys, policy, next_v = now
            action = draw(keys[0], policy[state])
            options = jnp.arange(len(next_v))
            if model.successors is not None:
                options = model.successors[state, action]
            tilted = soft_max(next_v[options], model.probabilities[state, action], alpha)[1]
            return options[draw(keys[1], tilted)].astype(jnp.int32), Trajectories(state, action)

        keys = jax.random.split(key, (len(policy) + 1, 2))
        first = draw(keys[0, 0], soft_max(v[0], model.initial, alpha)[1])
        # The state after the last step is discarded, so its tilt does not matter.
        return jax.lax.scan(step, first, (keys[1:], policy, jnp.roll(v, -1, axis=0)))[1]

    return jax.vmap(trajectory)(jax.random.split(key, count))
