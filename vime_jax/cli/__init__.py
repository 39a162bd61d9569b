"""The `vime-jax` command."""

from vime_jax.cli._main import main

__all__ = ["main"]
