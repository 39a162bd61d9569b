"""Proximal policy optimisation on gymnax environments, with any bonus or none."""

from vime_jax.agents.ppo._agent import Agent
from vime_jax.agents.ppo._config import Config

__all__ = ["Agent", "Config"]
