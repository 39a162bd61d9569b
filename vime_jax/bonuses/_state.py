"""The pytrees that the learning bonuses thread."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from vime_jax._moments import Moments
from vime_jax.bonuses._encoder import ENCODES, Encoder
from vime_jax.bonuses._interface import Bonus, Transition
from vime_jax.bonuses._pool import Pool
from vime_jax.bonuses._scale import Scale


class BonusState(NamedTuple):
    """Everything that a bonus has learned. Only `model` is public: VIME's is a `bnn.Posterior`."""

    model: Any
    opt_state: optax.OptState
    pool: Pool  # Unstandardised inputs, then targets, since the moments keep moving.
    input_moments: Moments
    target_moments: Moments
    scale: Scale
    template: Transition | Encoder


class ExtendedState(NamedTuple):
    """A `BonusState` and an `extension`. A type apart, so that stored ones keep their fields."""

    model: Any
    opt_state: optax.OptState
    pool: Pool
    input_moments: Moments
    target_moments: Moments
    scale: Scale
    template: Transition | Encoder
    extension: Any


State = BonusState | ExtendedState


def shapes_in_format_1(bonus: Bonus, example: Transition) -> Any:
    """A new state's shapes as in format 1: no encoder, no extension, and a pool of floats.

    A bonus that is given such a state goes on as it was when the state was stored.
    """

    def convert(node: Any) -> Any:
        if not isinstance(node, State):
            return node
        state = BonusState._make(node[: len(BonusState._fields)])
        width = len(state.input_moments.mean) + len(state.target_moments.mean)
        return state._replace(pool=Pool.empty(len(state.pool.rows), width, jnp.float32))

    def init(key: jax.Array) -> Any:
        tree = bonus.init(key, example)
        return jax.tree.map(convert, tree, is_leaf=lambda node: isinstance(node, State))

    with ENCODES(False):
        return jax.eval_shape(init, jax.random.PRNGKey(0))
