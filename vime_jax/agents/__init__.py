"""What the runner asks of an agent, and a base that makes a new one three or four methods."""

from typing import TYPE_CHECKING

from vime_jax._lazy import lazy

if TYPE_CHECKING:
    from vime_jax.agents._interface import Agent
    from vime_jax.agents._metrics import Metrics
    from vime_jax.agents._policy import Policy
    from vime_jax.agents._rollouts import Choice, Rollout, RolloutAgent, State

__all__ = ["Agent", "Choice", "Metrics", "Policy", "Rollout", "RolloutAgent", "State"]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "Agent": "_interface",
        "Choice": "_rollouts",
        "Metrics": "_metrics",
        "Policy": "_policy",
        "Rollout": "_rollouts",
        "RolloutAgent": "_rollouts",
        "State": "_rollouts",
    },
)
