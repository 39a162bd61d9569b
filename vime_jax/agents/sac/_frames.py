"""A ring of observations for each environment, in which a successor is the next step's own."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

# A step takes one frame, and the end of an episode another. With episodes shorter than this, the
# oldest steps of a full buffer lose their frames and are left out.
_SHORTEST_EPISODE = 8


class Frames(NamedTuple):
    """The buffer's "frames" and "frames_written". A reference is (environment, frame number)."""

    length: int

    @classmethod
    def for_steps(cls, steps_held: int, steps_taken: int | None) -> "Frames":
        """Room for `steps_held` in each environment, but for no more than `steps_taken` can use."""
        length = steps_held + steps_held // _SHORTEST_EPISODE + 2
        return cls(length if steps_taken is None else min(length, 2 * steps_taken + 2))

    def init(self, obs: Any, num_envs: int) -> dict[str, Any]:
        shape = (num_envs, self.length)
        rings = [jnp.zeros((*shape, leaf.size), leaf.dtype) for leaf in jax.tree.leaves(obs)]
        return {"frames": rings, "frames_written": jnp.zeros(num_envs, jnp.uint32)}

    def add(
        self, buffer: dict[str, Any], obs: Any, next_obs: Any, valid: jax.Array, ended: jax.Array
    ) -> tuple[dict[str, Any], jax.Array, jax.Array]:
        """The buffer with one step of each environment, and references to its two observations."""
        written = buffer["frames_written"]
        envs, numbers = jnp.arange(len(written), dtype=jnp.uint32), written[:, None]
        numbers += jnp.arange(2, dtype=jnp.uint32)
        # A step that is not valid is all zeros, and must not erase the last one's successor.
        slots = jnp.where(valid[:, None], numbers % self.length, self.length)

        def write(ring: jax.Array, *pair: jax.Array) -> jax.Array:
            frames = jnp.stack([leaf.reshape(len(envs), -1) for leaf in pair], axis=1)
            return ring.at[envs[:, None], slots].set(frames, mode="drop")

        rings = list(map(write, buffer["frames"], *map(jax.tree.leaves, (obs, next_obs))))
        buffer = buffer | {"frames": rings, "frames_written": written + 1 + (ended & valid)}
        first, second = (jnp.stack([envs, column], axis=1) for column in numbers.T)
        return buffer, first, second

    def is_held(self, buffer: dict[str, Any], references: jax.Array) -> jax.Array:
        env, number = references[..., 0], references[..., 1]
        return buffer["frames_written"][env] - number < self.length

    def read(self, buffer: dict[str, Any], references: jax.Array, like: Any) -> Any:
        env, slot = references[..., 0], references[..., 1] % self.length
        leaves, structure = jax.tree.flatten(like)
        frames = [
            ring[env, slot].reshape(env.shape + leaf.shape)
            for ring, leaf in zip(buffer["frames"], leaves, strict=True)
        ]
        return jax.tree.unflatten(structure, frames)
