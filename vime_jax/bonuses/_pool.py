"""A ring buffer of rows that, unlike a replay buffer, can skip some of a batch."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike


class Pool(NamedTuple):
    """A ring of the latest `size` rows. No counter exceeds the capacity, so none can overflow."""

    rows: jax.Array
    cursor: jax.Array
    size: jax.Array

    @classmethod
    def empty(cls, capacity: int, features: int, dtype: DTypeLike = jnp.float32) -> Self:
        """Room for `capacity` rows."""
        cursor, size = (jnp.zeros((), jnp.int32) for _ in range(2))
        return cls(jnp.zeros((capacity, features), dtype), cursor, size)

    def add(self, rows: jax.Array, mask: jax.Array) -> "Pool":
        """Append the `rows` where `mask` holds. If they alone overflow the pool, the last stay."""
        capacity = len(self.rows)
        rank = jnp.cumsum(mask, dtype=jnp.int32) - 1
        added = rank[-1] + 1
        kept = mask & (rank >= added - capacity)
        slots = jnp.where(kept, (self.cursor + rank) % capacity, capacity)
        return Pool(
            self.rows.at[slots].set(rows, mode="drop"),
            (self.cursor + added) % capacity,
            jnp.minimum(self.size + added, capacity),
        )

    def sample(self, key: jax.Array, count: int) -> jax.Array:
        """`count` rows, uniformly with replacement. An empty pool gives zeros."""
        return self.rows[jax.random.randint(key, (count,), 0, self.size, jnp.int32)]
