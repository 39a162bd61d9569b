"""Environments by name, and a wrapper that adds noise to any of them."""

from vime_jax.envs._lookup import make, names
from vime_jax.envs._noisy_tv import NoisyTV

__all__ = ["NoisyTV", "make", "names"]
