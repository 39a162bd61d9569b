"""Where on its map the agent of a grid world has been."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from vime_jax.envs._exploring import Covering

# For gymnax's grids: from a batch of observations to one grid each, which marks the agent's cell.
_AGENT_GRIDS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "DeepSea-bsuite": lambda obs: obs,
    **dict.fromkeys(
        ("Asterix-MinAtar", "Breakout-MinAtar", "Freeway-MinAtar", "SpaceInvaders-MinAtar"),
        lambda obs: obs[..., 0],
    ),
}


def visit_map(name: str, states: Any, observations: Any) -> jax.Array | None:
    """Visits to each cell, [rows, columns], or None if the task is no grid world that we know.

    Args:
        name: The task's.
        states: Those of a batch of environments. Our adapters count visits in them.
        observations: A batch from along the way, for tasks that show the whole map.
    """
    if isinstance(states, Covering):
        states = states.task
    if (visits := getattr(states, "visits", None)) is not None and visits.ndim == 3:
        return visits.sum(axis=0, dtype=jnp.float32)
    # A noisy TV has flattened its grids.
    if name in _AGENT_GRIDS and observations.ndim > 2:
        return _AGENT_GRIDS[name](observations).sum(axis=0, dtype=jnp.float32)
    return None
