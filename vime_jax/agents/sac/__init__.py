"""Soft actor-critic. Its public names are in `vime_jax.sac`."""
