"""The control for every claim about a bonus."""

import math

import jax
import jax.numpy as jnp

from vime_jax._arrays import jit_without_wrapping
from vime_jax._settings import number
from vime_jax.bonuses._features import make_template, to_rows
from vime_jax.bonuses._interface import Bonus, BonusInfo, Transition


def constant(*, num_actions: int | None = None) -> Bonus:
    """Pays log 2 for everything, which is what the other bonuses pay a typical transition.

    An agent with it has a second policy and a reason to stay alive, but no curiosity. A bonus has
    shown something only where it beats this one.

    Args:
        num_actions: As for `vime`.
    """
    if num_actions is not None:
        num_actions = number("num_actions", num_actions, int, at_least=1)

    def init(key: jax.Array, example: Transition) -> Transition:
        return make_template(example, num_actions)

    def update(
        key: jax.Array, state: Transition, transitions: Transition, mask: jax.Array | None = None
    ) -> tuple[Transition, BonusInfo]:
        rows = to_rows(state, transitions, mask, num_actions=num_actions, predict_change=False)
        bonus = jnp.where(rows.valid, jnp.float32(math.log(2)), 0).reshape(rows.batch_shape)
        return state, BonusInfo(bonus, {"invalid": rows.invalid})

    def score(
        key: jax.Array, state: Transition, transitions: Transition, mask: jax.Array | None = None
    ) -> jax.Array:
        return update(key, state, transitions, mask)[1].bonus

    jit = jit_without_wrapping
    return Bonus(jit(init), jit(update), jit(score))
