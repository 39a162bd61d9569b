"""Finite MDPs, their checks, and the few operations that differ between their two forms."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.tabular._soft import fold

_SUM_TOLERANCE = 1e-4


class Successors(NamedTuple):
    """Sparse dynamics: the K next `states` of each state and action, and their `probabilities`.

    Both are [S, A, K]. A state may be listed twice, and unused places have probability 0.
    """

    states: Any
    probabilities: Any


class MDP(NamedTuple):
    """A finite Markov decision process.

    Attributes:
        transition: P(s' | s, a) as [S, A, S], or as `Successors`.
        reward: r(s, a), [S, A]. −inf forbids an action.
        initial: The distribution of the first state, [S].
    """

    transition: Any
    reward: Any
    initial: Any


class Model(NamedTuple):
    """A checked MDP. Arrays "by successor" are [S, A, K], where K is S if `successors` is None.

    `action_weight` is the prior, or 1 without one, and 0 for a forbidden action, whose reward is
    then 0 as well. That keeps infinities out of the arithmetic, and so out of the gradients.
    """

    successors: jax.Array | None
    probabilities: jax.Array
    reward: jax.Array
    action_weight: jax.Array
    initial: jax.Array

    def gather(self, values: jax.Array) -> jax.Array:
        """A value for each state, by successor."""
        if self.successors is None:
            return jnp.broadcast_to(values, self.probabilities.shape)
        return values[self.successors]

    def expect(self, values: jax.Array) -> jax.Array:
        """E[values(s') | s, a]."""
        if self.successors is None:
            return jnp.matmul(self.probabilities, values, precision="highest")
        return fold(jnp.add, self.probabilities * values[self.successors])

    def total(self, by_successor: jax.Array) -> jax.Array:
        """The sum of all that arrives in each state."""
        if self.successors is None:
            return by_successor.sum(axis=(0, 1))
        return jnp.zeros_like(self.initial).at[self.successors].add(by_successor)

    def largest(self, by_successor: jax.Array) -> jax.Array:
        """The largest of all that arrives in each state, or −inf."""
        if self.successors is None:
            return by_successor.max(axis=(0, 1))
        return jnp.full_like(self.initial, -jnp.inf).at[self.successors].max(by_successor)


def prepare(mdp: MDP, action_prior: ArrayLike | None = None) -> Model:
    """Check shapes, and the values that are not traced. Raises a `ValueError` naming the cause."""
    successors, probabilities = None, mdp.transition
    if isinstance(mdp.transition, Successors):
        successors, probabilities = mdp.transition
    if np.ndim(mdp.reward) != 2 or not np.size(mdp.reward):
        raise ValueError(f"reward must have shape [states, actions], got {np.shape(mdp.reward)}")
    states, actions = np.shape(mdp.reward)
    width = states if successors is None else (*np.shape(successors), 1)[:3][-1]
    check_distribution("transition", probabilities, (states, actions, width))
    check_distribution("initial", mdp.initial, (states,))
    if successors is not None:
        check_indices("transition.states", successors, (states, actions, width), states)
    if action_prior is not None:
        check_distribution("action_prior", action_prior, (states, actions))
    if is_concrete(mdp.reward):
        _check_rewards(np.asarray(mdp.reward), action_prior)

    probabilities, reward, initial = map(jnp.asarray, (probabilities, mdp.reward, mdp.initial))
    dtype = jnp.result_type(probabilities, reward, initial, float)
    allowed = reward != -jnp.inf
    return Model(
        None if successors is None else jnp.asarray(successors),
        probabilities.astype(dtype),
        jnp.where(allowed, reward, 0).astype(dtype),
        jnp.where(allowed, 1 if action_prior is None else jnp.asarray(action_prior), 0).astype(
            dtype
        ),
        initial.astype(dtype),
    )


def check_temperature(temperature: ArrayLike, model: Model) -> jax.Array:
    if np.ndim(temperature):
        raise ValueError("temperature must be one number; use jax.vmap for several")
    return jnp.asarray(number("temperature", temperature, above=0), model.reward.dtype)


def check_horizon(horizon: int) -> int:
    return number("horizon", horizon, int, at_least=1)


def is_concrete(array: Any) -> bool:
    return not isinstance(array, jax.core.Tracer)


def check_shape(name: str, array: Any, shape: tuple[int, ...]) -> None:
    if np.shape(array) != shape:
        raise ValueError(f"{name} must have shape {shape} in this MDP, got {np.shape(array)}")


def check_indices(name: str, array: Any, shape: tuple[int, ...], limit: int) -> None:
    check_shape(name, array, shape)
    values = np.asarray(array) if is_concrete(array) else np.zeros((), array.dtype)
    if not np.issubdtype(values.dtype, np.integer) or np.any((values < 0) | (values >= limit)):
        raise ValueError(f"{name} must be integers from 0 to {limit - 1}")


def check_distribution(name: str, array: Any, shape: tuple[int, ...]) -> None:
    check_shape(name, array, shape)
    if is_concrete(array):
        values = np.asarray(array)
        if not np.all(values >= 0):
            where = np.argwhere(~(values >= 0))[0]
            raise ValueError(f"{name}{where.tolist()} is {values[*where]:g}, not a probability")
        sums = values.sum(axis=-1, dtype=np.float64)
        if np.any(wrong := np.abs(sums - 1) > _SUM_TOLERANCE):
            where = np.argwhere(wrong)[0]
            raise ValueError(
                f"{name}{where.tolist() or ''} must sum to 1, but sums to {sums[*where]:g}"
            )


def _check_rewards(reward: np.ndarray, action_prior: Any) -> None:
    if not np.all(reward < np.inf):
        raise ValueError(f"reward{np.argwhere(~(reward < np.inf))[0].tolist()} is NaN or +inf")
    allowed = reward > -np.inf
    if action_prior is not None and is_concrete(action_prior):
        allowed &= np.asarray(action_prior) > 0
    if not allowed.any(axis=1).all():
        raise ValueError(f"every action of state {allowed.any(axis=1).argmin()} is forbidden")
