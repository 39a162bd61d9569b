"""Soft actor-critic on gymnax environments, as pure functions, with any bonus or none."""

from vime_jax.agents._metrics import Metrics
from vime_jax.agents._policy import Policy
from vime_jax.agents.sac._agent import Agent
from vime_jax.agents.sac._config import Config
from vime_jax.agents.sac._state import State

__all__ = ["Agent", "Config", "Metrics", "Policy", "State"]
