"""Booleans stored 32 to a word."""

import jax
import jax.numpy as jnp

_WORD = 32


def words_for(bits: int) -> int:
    return -(-bits // _WORD)


def pack_bits(bits: jax.Array) -> jax.Array:
    """Booleans [..., n] as uint32 [..., ⌈n / 32⌉]."""
    *leading, count = bits.shape
    words = words_for(count)
    padded = jnp.pad(bits, [(0, 0)] * len(leading) + [(0, words * _WORD - count)])
    grouped = padded.reshape(*leading, words, _WORD).astype(jnp.uint32)
    return jnp.sum(grouped << jnp.arange(_WORD, dtype=jnp.uint32), axis=-1, dtype=jnp.uint32)


def unpack_bits(words: jax.Array, count: int) -> jax.Array:
    """The first `count` booleans of `words`."""
    grouped = (words[..., None] >> jnp.arange(_WORD, dtype=jnp.uint32)) & 1
    return grouped.reshape(*words.shape[:-1], words.shape[-1] * _WORD)[..., :count] > 0
