"""Random Fourier features of an observation and an action."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from vime_jax._kernels import matmul

# cos(2π t) on |t| ≤ ½ as a polynomial in t², to within 2e-3. Highest power first.
_COSINE = (-59.58, 61.107, -19.5565, 0.99944)
_MOST_DEVIATIONS = 1e3


class FourierFeatures(NamedTuple):
    """φ(x) = √(2/D) cos(((x − centre) · scale) @ directions + phases).

    φ(x) · φ(x′) approaches exp(−½ |(x − x′) · scale|²), so nearby inputs share what they teach.
    """

    directions: jax.Array
    phases: jax.Array  # In whole turns.
    centre: jax.Array
    scale: jax.Array

    @classmethod
    def draw(cls, key: jax.Array, inputs: int, count: int) -> Self:
        direction_key, phase_key = jax.random.split(key)
        return cls(
            directions=jax.random.normal(direction_key, (inputs, count), jnp.float32),
            phases=jax.random.uniform(phase_key, (count,), jnp.float32),
            centre=jnp.zeros(inputs, jnp.float32),
            scale=jnp.ones(inputs, jnp.float32),
        )

    def __call__(self, obs: jax.Array, action: jax.Array) -> jax.Array:
        """[..., D]. Under vmap over actions, the observation is projected only once."""
        split = obs.shape[-1]
        turns = self._turns(obs, slice(split)) + self._turns(action, slice(split, None))
        return math.sqrt(2 / len(self.phases)) * _cosine(turns + self.phases)

    def _turns(self, x: jax.Array, part: slice) -> jax.Array:
        scaled = (x - self.centre[part]) * self.scale[part]
        scaled = jnp.clip(scaled, -_MOST_DEVIATIONS, _MOST_DEVIATIONS) / (2 * math.pi)
        return matmul(scaled, self.directions[part], precision="highest")


def _cosine(turns: jax.Array) -> jax.Array:
    # On a CPU, `jnp.cos` would cost more than the rest of the gain.
    squared = (turns - jnp.round(turns)) ** 2
    total = jnp.full_like(turns, _COSINE[0])
    for coefficient in _COSINE[1:]:
        total = total * squared + coefficient
    return total
