"""The exact information gain of a Dirichlet belief over transitions: VIME's tabular twin."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma
from jax.typing import ArrayLike

from vime_jax.tabular._mdp import is_concrete

# From here on the series is more accurate in float32 than the difference that it expands.
_SERIES_FROM = {"float32": 6.0, "float64": 100.0}


def dirichlet_gain(concentration: ArrayLike) -> jax.Array:
    """KL[belief after seeing s' ‖ belief before], in nats, for each next state s'.

        gain(s') = ψ(c_s' + 1) − log c_s' − ψ(Σc + 1) + log Σc

    `concentration` is the prior's plus the counts so far, with next states along its last axis,
    such as [S, A, S]. The result has its shape.
    """
    if not np.ndim(concentration):
        raise ValueError("concentration must have an axis of next states")
    if is_concrete(concentration) and not np.all(np.asarray(concentration) > 0):
        raise ValueError("concentration must be above 0; add a prior to the counts")
    own = jnp.asarray(concentration)
    own = own.astype(jnp.result_type(own, float))
    # Summed apart, since the total minus a dominant entry would cancel.
    padded = jnp.pad(own, [(0, 0)] * (own.ndim - 1) + [(1, 1)])
    before = jax.lax.cumsum(padded, own.ndim - 1)[..., :-2]
    others = before + jax.lax.cumsum(padded, own.ndim - 1, reverse=True)[..., 2:]
    total = own + others

    direct = digamma(own + 1) - digamma(total + 1) + jnp.log1p(others / own)
    threshold = _SERIES_FROM.get(own.dtype.name, 6.0)
    a, b = 1 / jnp.maximum(own, threshold), 1 / jnp.maximum(total, threshold)
    # ψ(c + 1) − log c = 1/2c − 1/12c² + 1/120c⁴ − 1/252c⁶ …, with a − b factored out of each term.
    higher = 1 / 12 - (a**2 + b**2) / 120 + (a**4 + (a * b) ** 2 + b**4) / 252
    return jnp.where(own < threshold, direct, others * a * b * (0.5 - (a + b) * higher))


def expected_dirichlet_gain(concentration: ArrayLike) -> jax.Array:
    """`dirichlet_gain` averaged over the belief's own prediction of s', without the last axis."""
    gain, weights = dirichlet_gain(concentration), jnp.asarray(concentration)
    return jnp.sum(gain * weights, axis=-1) / weights.sum(axis=-1)
