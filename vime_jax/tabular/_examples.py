"""Ready MDPs."""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.tabular._mdp import MDP, Successors

_MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
_REWARDS = {".": 0.0, "S": 0.0, "#": 0.0, "G": 1.0, "X": -1.0}


def gridworld(
    layout: str | Sequence[str],
    slip: ArrayLike = 0.0,
    *,
    rewards: Mapping[str, ArrayLike] | None = None,
    sparse: bool = False,
) -> MDP:
    """A grid from a text map. State row · width + column is a cell; actions go ↑, →, ↓ and ←.

    Args:
        layout: Rows of `.` floor, `#` wall, `S` start, `G` goal and `X` pit. Goals and pits are
            never left. Spaces and blank lines are ignored. Without an `S`, any floor is a start.
        slip: The chance of moving at a right angle to the action, half to each side.
        rewards: The reward for each step spent on a symbol, over the defaults of 1 for `G`, −1
            for `X` and otherwise 0. A new symbol is floor.
        sparse: Give the dynamics as `Successors`, which a large grid needs.
    """
    text = layout if isinstance(layout, str) else "\n".join(layout)
    lines = text.removeprefix("\ufeff").splitlines()
    rows = [row for line in lines if (row := "".join(line.split()))]
    if len({len(row) for row in rows}) != 1:
        raise ValueError(f"the map's rows must be equally long, got {[len(row) for row in rows]}")
    cells, pays = np.array([list(row) for row in rows]), _REWARDS | dict(rewards or {})
    if strangers := set("".join(rows)) - pays.keys():
        raise ValueError(
            f"the map holds {min(strangers)!r}; use {' '.join(pays)}, or add it to rewards"
        )
    starts = cells == "S" if "S" in cells else ~np.isin(cells, list("#GX"))
    if not starts.any():
        raise ValueError("the map has no cell to start in")

    here = np.arange(cells.size)
    row, column = np.moveaxis(np.argwhere(cells != "")[:, None] + _MOVES, -1, 0)
    blocked = np.pad(cells == "#", 1, constant_values=True)[row + 1, column + 1]
    blocked |= np.isin(cells, list("#GX")).reshape(-1, 1)
    moved = np.where(blocked, here[:, None], row * cells.shape[1] + column)
    successors = np.stack([np.roll(moved, turn, axis=1) for turn in (0, 1, -1)], axis=-1)
    slip = number("slip", slip, at_least=0, at_most=1)
    reward = sum(jnp.where(cells.ravel() == symbol, pay, 0.0) for symbol, pay in pays.items())
    return MDP(
        _dynamics(successors, jnp.array([1 - slip, slip / 2, slip / 2]), sparse),
        jnp.tile(jnp.asarray(reward)[:, None], (1, len(_MOVES))),
        jnp.asarray(starts.ravel() / starts.sum()),
    )


def chain(length: int, slip: ArrayLike = 0.0, *, sparse: bool = False) -> MDP:
    """States in a row, starting at the left. Actions go ← and →, or the other way by `slip`.

    Going left in the first state pays 0.01, and going right in the last pays 1.
    """
    length = number("length", length, int, at_least=2)
    slip = number("slip", slip, at_least=0, at_most=1)
    successors = np.clip(np.arange(length)[:, None, None] + [[-1, 1], [1, -1]], 0, length - 1)
    reward = jnp.zeros((length, 2)).at[0, 0].set(0.01).at[-1, 1].set(1)
    dynamics = _dynamics(successors, jnp.array([1 - slip, slip]), sparse)
    return MDP(dynamics, reward, jax.nn.one_hot(0, length))


def lottery(chance: ArrayLike = 0.01, prize: ArrayLike = 10.0, sure: ArrayLike = 1.0) -> MDP:
    """One choice, for a horizon of 2 or more: action 0 takes `sure`, and 1 a `chance` of `prize`.

    The states are the choice, the sure thing, a win, and the end, which pays nothing.
    """
    chance = number("chance", chance, at_least=0, at_most=1)
    transition = jnp.zeros((4, 2, 4)).at[1:, :, 3].set(1).at[0, 0, 1].set(1)
    transition = transition.at[0, 1, 2:].set(jnp.array([chance, 1 - chance]))
    reward = jnp.zeros((4, 2)).at[1].set(sure).at[2].set(prize)
    return MDP(transition, reward, jax.nn.one_hot(0, 4))


def _dynamics(successors: np.ndarray, chances: jax.Array, sparse: bool) -> jax.Array | Successors:
    probabilities = jnp.broadcast_to(chances, successors.shape)
    if sparse:
        return Successors(jnp.asarray(successors), probabilities)
    states, actions, _ = np.indices(successors.shape)
    dense = jnp.zeros((*successors.shape[:2], len(successors)))
    return dense.at[states, actions, successors].add(probabilities)
