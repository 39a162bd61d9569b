"""Maximum-entropy inverse RL: the reward under which demonstrations are most likely."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.tabular._mdp import (
    MDP,
    Model,
    check_indices,
    check_shape,
    check_temperature,
    is_concrete,
    prepare,
)
from vime_jax.tabular._messages import sweep
from vime_jax.tabular._sampling import Trajectories
from vime_jax.tabular._soft import soft_log


class RecoveredReward(NamedTuple):
    """The result of `inverse_rl`. Other rewards may give the same policy, such as r + constant.

    Attributes:
        reward: [S, A].
        weights: The features' weights, [F]; without features, the reward again.
        policy: The reward's variational policy, [T, S, A].
        log_likelihood: That of the demonstrations before each step of the fit, [steps].
    """

    reward: jax.Array
    weights: jax.Array
    policy: jax.Array
    log_likelihood: jax.Array


def demonstration_log_likelihood(
    mdp: MDP,
    demonstrations: Trajectories | ArrayLike,
    temperature: ArrayLike = 1.0,
    action_prior: ArrayLike | None = None,
) -> jax.Array:
    """The mean of Σ_t log π_t(a_t | s_t) over demonstrations, under the variational policy.

    `demonstrations` is `Trajectories`, or the share of them in each state and action, [T, S, A].
    If they follow the dynamics, the gradient with respect to the reward is their visitation minus
    the policy's, over α.
    """
    model = prepare(mdp, action_prior)
    alpha = check_temperature(temperature, model)
    return _log_likelihood(model, alpha, _visitation(model, demonstrations))


def inverse_rl(
    mdp: MDP,
    demonstrations: Trajectories | ArrayLike,
    temperature: ArrayLike = 1.0,
    action_prior: ArrayLike | None = None,
    *,
    features: ArrayLike | None = None,
    penalty: ArrayLike = 0.0,
    steps: int = 1000,
    optimizer: optax.GradientTransformation | None = None,
) -> RecoveredReward:
    """Maximise `demonstration_log_likelihood` over rewards.

    Args:
        mdp: The dynamics. Its reward only says which actions are forbidden.
        demonstrations: `Trajectories`, or their visitation [T, S, A].
        temperature: The demonstrator's α, which sets the reward's scale.
        action_prior: The demonstrator's p(a|s).
        features: [S, A, F] or [S, F], for a reward that is linear in them. By default each state
            and action has its own reward.
        penalty: Subtracts ½ · penalty · mean (r / α)², which bounds the reward of what the
            demonstrations never do.
        steps: Steps of the optimiser.
        optimizer: Acts on weights in units of α over each feature's largest size. By default,
            Adam with a decaying learning rate.
    """
    model = prepare(mdp, action_prior)
    alpha, visitation = check_temperature(temperature, model), _visitation(model, demonstrations)
    steps, penalty = number("steps", steps, int, at_least=1), number("penalty", penalty, at_least=0)
    if optimizer is None:
        schedule = optax.cosine_decay_schedule(0.3, steps)
        optimizer = optax.adam(schedule, b2=0.99, eps_root=1e-16)
    basis = None if features is None else _basis(model, features)
    size = jnp.ones_like(model.reward) if basis is None else jnp.abs(basis).max(axis=(0, 1))
    unit = alpha / jnp.where(size > 0, size, 1)

    def rewarded(scaled: jax.Array) -> Model:
        weights = unit * scaled
        reward = weights if basis is None else jnp.matmul(basis, weights, precision="highest")
        return model._replace(reward=reward)

    def loss(scaled: jax.Array) -> tuple[jax.Array, jax.Array]:
        candidate = rewarded(scaled)
        log_likelihood = _log_likelihood(candidate, alpha, visitation)
        size = jnp.mean((candidate.reward / alpha) ** 2)
        return 0.5 * penalty * size - log_likelihood, log_likelihood

    def step(carry: tuple[jax.Array, Any], _: None) -> tuple[tuple[jax.Array, Any], jax.Array]:
        scaled, opt_state = carry
        grads, log_likelihood = jax.grad(loss, has_aux=True)(scaled)
        updates, opt_state = optimizer.update(grads, opt_state, scaled)
        return (scaled + updates, opt_state), log_likelihood

    start = jnp.zeros_like(unit)
    (scaled, _), history = jax.lax.scan(step, (start, optimizer.init(start)), length=steps)
    fitted = rewarded(scaled)
    policy = sweep(fitted, alpha, len(visitation), "variational").policy
    reward = jnp.where(jnp.asarray(mdp.reward) == -jnp.inf, -jnp.inf, fitted.reward)
    return RecoveredReward(reward, unit * scaled, policy, history)


@jax.jit
def _log_likelihood(model: Model, alpha: jax.Array, visitation: jax.Array) -> jax.Array:
    result = sweep(model, alpha, len(visitation), "variational")
    log_prior = soft_log(model.action_weight, jnp.ones_like(alpha))
    log_policy = (result.q - result.v[..., None]) / alpha + log_prior
    return jnp.sum(visitation * jnp.where(visitation > 0, log_policy, 0))


def _visitation(model: Model, demonstrations: Trajectories | ArrayLike) -> jax.Array:
    shape = model.reward.shape
    if isinstance(demonstrations, tuple):
        states, actions = demonstrations
        if np.ndim(states) != 2 or not np.size(states):
            raise ValueError(f"states must have shape [count, steps], got {np.shape(states)}")
        count, steps = np.shape(states)
        check_indices("states", states, (count, steps), shape[0])
        check_indices("actions", actions, (count, steps), shape[1])
        visits = jnp.zeros((steps, *shape), model.reward.dtype)
        visits = (
            visits.at[jnp.arange(steps), jnp.asarray(states), jnp.asarray(actions)].add(1) / count
        )
    else:
        check_shape("demonstrations", demonstrations, ((*np.shape(demonstrations), 1)[0], *shape))
        visits = jnp.asarray(demonstrations, model.reward.dtype)
        if not len(visits) or (is_concrete(visits) and not np.any(visits)):
            raise ValueError("the demonstrations are empty")
    if is_concrete(visits) and is_concrete(model.action_weight):
        if not np.all(np.asarray(visits) >= 0):
            raise ValueError("a visitation cannot be negative or NaN")
        if np.any(np.asarray(visits).any(axis=0) & (np.asarray(model.action_weight) == 0)):
            raise ValueError("the demonstrations take a forbidden action")
    return visits


def _basis(model: Model, features: ArrayLike) -> jax.Array:
    basis, (states, actions) = jnp.asarray(features, model.reward.dtype), model.reward.shape
    if basis.shape[:-1] not in ((states,), (states, actions)):
        raise ValueError(
            f"features must have shape [{states}, {actions}, F] or [{states}, F], got {basis.shape}"
        )
    return jnp.broadcast_to(
        basis.reshape(states, -1, basis.shape[-1]), (states, actions, basis.shape[-1])
    )
