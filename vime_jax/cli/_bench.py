"""`vime-jax bench`."""

from vime_jax.bench._table import bench as run

__all__ = ["run"]
