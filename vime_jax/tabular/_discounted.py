"""Discounted soft value iteration: the fixed point that SAC learns."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.tabular._mdp import MDP, Model, check_temperature, prepare
from vime_jax.tabular._soft import soft_log, soft_max

Operator = Callable[[jax.Array], jax.Array]


class SoftValues(NamedTuple):
    """The stationary solution.

    Attributes:
        q: [S, A], −inf for a forbidden action.
        v: [S].
        policy: [S, A].
        error: A bound on the distance of `v` from the fixed point, rounding aside.
    """

    q: jax.Array
    v: jax.Array
    policy: jax.Array
    error: jax.Array


def soft_value_iteration(
    mdp: MDP,
    discount: ArrayLike,
    temperature: ArrayLike = 1.0,
    action_prior: ArrayLike | None = None,
    *,
    tolerance: ArrayLike = 1e-5,
    max_iterations: int = 100_000,
) -> SoftValues:
    """Solve Q = r + α log p(a|s) + γ E[V(s')], with V = α log Σ_a exp(Q / α).

    It stops once V is within `tolerance` of the solution, or as close as its float type allows,
    or after `max_iterations`; check `error`. Gradients are those of the fixed point itself.
    """
    model = prepare(mdp, action_prior)
    return _solve(
        model,
        jnp.asarray(number("discount", discount, at_least=0, below=1), model.reward.dtype),
        check_temperature(temperature, model),
        number("tolerance", tolerance, at_least=0),
        number("max_iterations", max_iterations, int, at_least=1),
    )


@functools.partial(jax.jit, static_argnums=4)
def _solve(
    model: Model, discount: jax.Array, alpha: jax.Array, tolerance: ArrayLike, limit: int
) -> SoftValues:
    def q_of(v: jax.Array) -> jax.Array:
        return model.reward + discount * model.expect(v)

    def residual(v: jax.Array) -> jax.Array:
        return v - soft_max(q_of(v), model.action_weight, alpha)[0]

    def solve_linear(operator: Operator, target: jax.Array) -> jax.Array:
        return _iterate(lambda x: operator(x) - target, target, 0.0, limit)

    enough = jax.lax.stop_gradient(tolerance * (1 - discount))
    fixed = jax.lax.custom_root(
        residual,
        jnp.zeros_like(model.initial),
        lambda residual, start: _iterate(residual, start, enough, limit),
        lambda operator, y: jax.lax.custom_linear_solve(operator, y, solve_linear, solve_linear),
    )
    q = q_of(fixed)
    v, policy = soft_max(q, model.action_weight, alpha)
    error = jax.lax.stop_gradient(jnp.abs(v - fixed).max() * discount / (1 - discount))
    return SoftValues(q + soft_log(model.action_weight, alpha), v, policy, error)


def _iterate(residual: Operator, start: jax.Array, enough: ArrayLike, limit: int) -> jax.Array:
    """Repeat x ← x − residual(x), a contraction, until the change is small `enough`."""

    def unfinished(carry: tuple[jax.Array, ...]) -> jax.Array:
        x, change, count = carry
        resolution = 0.5 * jnp.finfo(x.dtype).eps * jnp.abs(x).max()
        return (change > jnp.maximum(enough, resolution)) & (count < limit)

    def step(carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        x, _, count = carry
        stepped = x - residual(x)
        return stepped, jnp.abs(stepped - x).max(), count + 1

    first: tuple[jax.Array, ...] = (
        start,
        jnp.full((), jnp.inf, start.dtype),
        jnp.zeros((), jnp.int32),
    )
    return jax.lax.while_loop(unfinished, step, first)[0]
