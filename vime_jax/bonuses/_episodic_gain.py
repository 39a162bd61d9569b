"""The information gain of a belief that starts again with each episode."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._arrays import as_rows
from vime_jax._random import hash_row
from vime_jax.bonuses._counts import gain_after
from vime_jax.bonuses._interface import Episodic, Transition

_SLOTS = 4096
# A slot holds the count in these bits, and the rest of the observation's hash above them.
_COUNT_BITS = 0xFF


def episodic_gain(sigma: ArrayLike) -> Episodic:
    """What reaching `next_obs` teaches in this episode, as a share of what a first visit does.

    Each distinct observation has an unknown mean outcome, with the prior N(0, `sigma`²). One is
    forgotten when a later one takes its slot.
    """

    def start(state: Any) -> jax.Array:
        return jnp.zeros(_SLOTS, jnp.uint32)

    def step(
        key: jax.Array, state: Any, table: jax.Array, transition: Transition
    ) -> tuple[jax.Array, jax.Array]:
        name = hash_row(as_rows(transition.next_obs, ()))
        slot, mark = name % _SLOTS, name - (name & _COUNT_BITS)
        count = table[slot] & _COUNT_BITS
        count = jnp.where(table[slot] - count == mark, count, 0)
        table = table.at[slot].set(mark + jnp.minimum(count + 1, _COUNT_BITS))
        return table, gain_after(count.astype(jnp.float32), sigma) / gain_after(0.0, sigma)

    return Episodic(start, step)
