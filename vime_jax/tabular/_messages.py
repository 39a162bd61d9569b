"""Finite-horizon inference: backward and forward messages, marginals and the evidence."""

import functools
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from vime_jax._settings import unknown
from vime_jax.tabular._mdp import (
    MDP,
    Model,
    check_distribution,
    check_horizon,
    check_temperature,
    prepare,
)
from vime_jax.tabular._soft import fold, relative_terms, soft_log, soft_max

Backup = Literal["variational", "exact"]


class Solution(NamedTuple):
    """Backward messages in units of reward, and the policy.

    Attributes:
        q: α log β_t(s, a), [T, S, A]. It is −inf for a forbidden action.
        v: α log β_t(s), [T, S].
        policy: π_t(a | s) = exp((q − v) / α), [T, S, A].
    """

    q: jax.Array
    v: jax.Array
    policy: jax.Array


class Sweep(NamedTuple):
    """A backward pass whose values are relative to `offset`, each step's largest V.

    Values grow with the horizon, and the differences that decide the policy would round away.
    `q` leaves out the action prior.
    """

    q: jax.Array
    v: jax.Array
    policy: jax.Array
    offset: jax.Array

    @property
    def next_v(self) -> jax.Array:
        return jnp.concatenate([self.v[1:], jnp.zeros_like(self.v[:1])])


def backward(
    mdp: MDP,
    horizon: int,
    temperature: ArrayLike = 1.0,
    backup: Backup = "variational",
    action_prior: ArrayLike | None = None,
) -> Solution:
    """Soft values and the policy, for each of `horizon` steps.

        V_t(s)    = α log Σ_a exp(Q_t(s, a) / α)
        Q_t(s, a) = r(s, a) + α log p(a|s) + E[V_t+1(s')]                   variational
        Q_t(s, a) = r(s, a) + α log p(a|s) + α log E[exp(V_t+1(s') / α)]    exact

    Args:
        mdp: The MDP.
        horizon: T, the number of actions taken.
        temperature: α.
        backup: "variational" keeps the true dynamics, as SAC does. "exact" is optimistic.
        action_prior: p(a|s), [S, A]. Without one its term is left out.
    """
    model = prepare(mdp, action_prior)
    alpha = check_temperature(temperature, model)
    return _solution(model, alpha, check_horizon(horizon), check_backup(backup))


def forward(
    mdp: MDP,
    horizon: int,
    temperature: ArrayLike = 1.0,
    action_prior: ArrayLike | None = None,
    *,
    log: bool = False,
) -> jax.Array:
    """Forward messages f_t(s) = p(s_t | O_1:t−1), [T, S]; with `log`, their logarithms."""
    model = prepare(mdp, action_prior)
    logs = _log_forward(model, check_temperature(temperature, model), check_horizon(horizon))
    return logs if log else jnp.exp(logs)


def posterior_visitation(
    mdp: MDP, horizon: int, temperature: ArrayLike = 1.0, action_prior: ArrayLike | None = None
) -> jax.Array:
    """p(s_t, a_t | O_1:T), [T, S, A]."""
    model = prepare(mdp, action_prior)
    return _visitation(model, check_temperature(temperature, model), check_horizon(horizon))


def posterior_marginals(
    mdp: MDP, horizon: int, temperature: ArrayLike = 1.0, action_prior: ArrayLike | None = None
) -> jax.Array:
    """p(s_t | O_1:T) ∝ f_t(s) β_t(s), [T, S]. It conditions on luck too, unlike `occupancy`."""
    return fold(jnp.add, posterior_visitation(mdp, horizon, temperature, action_prior))


def log_evidence(
    mdp: MDP, horizon: int, temperature: ArrayLike = 1.0, action_prior: ArrayLike | None = None
) -> jax.Array:
    """log p(O_1:T) = log Σ_τ p(τ) exp(Σ r / α).

    Without a prior each action has weight 1, which adds T log A to a uniform prior's result.
    """
    model = prepare(mdp, action_prior)
    alpha = check_temperature(temperature, model)
    result = sweep(model, alpha, check_horizon(horizon), "exact")
    return (soft_max(result.v[0], model.initial, alpha)[0] + result.offset[0]) / alpha


def occupancy(mdp: MDP, policy: ArrayLike, horizon: int | None = None) -> jax.Array:
    """The distribution of each step's state under the true dynamics, [T, S].

    `policy` is [T, S, A], or [S, A] together with a `horizon`.
    """
    model = prepare(mdp)
    return true_occupancy(model, check_policy(model, policy, horizon))


def check_backup(backup: str) -> str:
    if backup not in ("variational", "exact"):
        raise unknown("backup", str(backup), ["variational", "exact"])
    return backup


def check_policy(model: Model, policy: ArrayLike, horizon: int | None) -> jax.Array:
    """`policy` for each step, [T, S, A]."""
    shape = model.reward.shape
    if np.ndim(policy) == 2 and horizon is None:
        raise ValueError("policy must have shape [steps, states, actions], or come with a horizon")
    steps = check_horizon((*np.shape(policy), 1)[0] if horizon is None else horizon)
    check_distribution("policy", policy, shape if np.ndim(policy) == 2 else (steps, *shape))
    return jnp.broadcast_to(jnp.asarray(policy, model.reward.dtype), (steps, *shape))


@functools.partial(jax.jit, static_argnums=(2, 3))
def sweep(model: Model, alpha: jax.Array, horizon: int, backup: str) -> Sweep:
    def step(next_v: jax.Array, _: None) -> tuple[jax.Array, Sweep]:
        if backup == "exact":
            q = model.reward + soft_max(model.gather(next_v), model.probabilities, alpha)[0]
        else:
            q = model.reward + model.expect(next_v)
        v, policy = soft_max(q, model.action_weight, alpha)
        rise = jax.lax.stop_gradient(v.max())
        return v - rise, Sweep(q - rise, v - rise, policy, rise)

    # Without the checkpoint, a gradient would keep every step's arrays by successor.
    last = jnp.zeros_like(model.initial)
    result = jax.lax.scan(jax.checkpoint(step), last, length=horizon, reverse=True)[1]
    return result._replace(offset=jax.lax.cumsum(result.offset, reverse=True))


@jax.jit
def true_occupancy(model: Model, policy: jax.Array) -> jax.Array:
    def step(states: jax.Array, policy: jax.Array) -> tuple[jax.Array, jax.Array]:
        return model.total((states[:, None] * policy)[..., None] * model.probabilities), states

    return jax.lax.scan(step, model.initial, policy)[1]


@functools.partial(jax.jit, static_argnums=(2, 3))
def _solution(model: Model, alpha: jax.Array, horizon: int, backup: str) -> Solution:
    q, v, policy, offset = sweep(model, alpha, horizon, backup)
    q = q + offset[:, None, None] + soft_log(model.action_weight, alpha)
    return Solution(q, v + offset[:, None], policy)


@functools.partial(jax.jit, static_argnums=2)
def _visitation(model: Model, alpha: jax.Array, horizon: int) -> jax.Array:
    # The posterior is a Markov chain whose dynamics are tilted by β. Following it handles only
    # probabilities, while f_t β_t would be a small difference of huge logarithms.
    result = sweep(model, alpha, horizon, "exact")

    def step(states: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        policy, next_v = now
        pairs = states[:, None] * policy
        tilted = soft_max(model.gather(next_v), model.probabilities, alpha)[1]
        return model.total(pairs[..., None] * tilted), pairs

    first = soft_max(result.v[0], model.initial, alpha)[1]
    return jax.lax.scan(jax.checkpoint(step), first, (result.policy, result.next_v))[1]


@functools.partial(jax.jit, static_argnums=2)
def _log_forward(model: Model, alpha: jax.Array, horizon: int) -> jax.Array:
    # A message is a weight times exp(value / α), and weight 0 marks an unreachable state.
    def step(message: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple, jax.Array]:
        value, weight = message
        value = value - soft_max(value, weight, alpha)[0]
        values = (value[:, None] + model.reward)[..., None]
        weights = (weight[:, None] * model.action_weight)[..., None] * model.probabilities
        peak = model.largest(jax.lax.stop_gradient(jnp.where(weights > 0, values, -jnp.inf)))
        total = model.total(relative_terms(values, weights, model.gather(peak), alpha))
        reached = total > 0
        next_value = jnp.where(reached, peak + soft_log(total, alpha), 0)
        log_message = value / alpha + soft_log(weight, jnp.ones_like(alpha))
        return (next_value, reached.astype(weight.dtype)), log_message

    first = (jnp.zeros_like(model.initial), model.initial)
    return jax.lax.scan(jax.checkpoint(step), first, length=horizon)[1]
