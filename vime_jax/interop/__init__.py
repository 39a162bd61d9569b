"""Putting a bonus into someone else's training loop."""

from vime_jax.interop._batched import CuriousState, with_bonus
from vime_jax.interop._five_values import FiveValueEnv
from vime_jax.interop._rejax import rejax_with_bonus
from vime_jax.interop._rollout import rollout_transitions
from vime_jax.interop._stateful import StatefulBonus

__all__ = [
    "CuriousState",
    "FiveValueEnv",
    "StatefulBonus",
    "rejax_with_bonus",
    "rollout_transitions",
    "with_bonus",
]
