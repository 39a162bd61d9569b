"""A pool's rows for boolean observations: a bit for each feature, in place of a float."""

import jax
import jax.numpy as jnp

from vime_jax._bits import pack_bits, unpack_bits, words_for


def packed_width(inputs: int, targets: int) -> int:
    """The words in a row of two observations of `targets` features, and one action."""
    return 2 * words_for(targets) + inputs - targets


def pack_rows(inputs: jax.Array, targets: jax.Array, predict_change: bool) -> jax.Array:
    """Rows of 0 and 1 as uint32. The action keeps all the bits of its floats."""
    obs, action = jnp.split(inputs, [targets.shape[1]], axis=1)
    next_obs = obs + targets if predict_change else targets
    action_words = jax.lax.bitcast_convert_type(action, jnp.uint32)
    return jnp.concatenate([pack_bits(obs > 0), pack_bits(next_obs > 0), action_words], axis=1)


def unpack_rows(
    rows: jax.Array, features: int, predict_change: bool
) -> tuple[jax.Array, jax.Array]:
    """The inputs and targets that `pack_rows` was given, for observations of `features`."""
    words = words_for(features)
    obs_words, next_words, action_words = jnp.split(rows, [words, 2 * words], axis=1)
    obs = unpack_bits(obs_words, features).astype(jnp.float32)
    next_obs = unpack_bits(next_words, features).astype(jnp.float32)
    action = jax.lax.bitcast_convert_type(action_words, jnp.float32)
    return jnp.concatenate([obs, action], axis=1), next_obs - obs if predict_change else next_obs
