"""Telling the channels of an observation that carry signal from those that are noise."""

import jax
import jax.numpy as jnp

# A channel that is predicted almost perfectly must not drown out all the others.
_MOST_NATS = 7.0
_LEAST_UNEXPLAINED_SHARE = 0.05
# If every channel looks like noise, all of them count alike.
_FEWEST_NATS = 1e-3


def predictable_nats(change: jax.Array, error: jax.Array) -> jax.Array:
    """For each channel, how much narrower its next value is once this step is known.

    That is ½ log(variance / unexplained variance), which is 0 for noise. It is also 0 for a
    channel that never changes, since no action can reach another value of it.

    Args:
        change: The mean square of next_obs − obs, over the channel's variance.
        error: The same for the error of a prediction of next_obs.
    """
    unexplained = jnp.clip(error, _LEAST_UNEXPLAINED_SHARE * change, change)
    nats = -0.5 * jnp.log(jnp.maximum(unexplained, jnp.finfo(jnp.float32).tiny))
    return jnp.where(change > 0, jnp.clip(nats, _FEWEST_NATS, _MOST_NATS), 0)


def channel_weights(nats: jax.Array) -> jax.Array:
    """Weights of length 1, so that distances between states mean the same for any size."""
    return nats**2 / jnp.maximum(jnp.linalg.norm(nats**2), _FEWEST_NATS**2)


def attention(nats: jax.Array) -> jax.Array:
    """0 for noise, rising to 1 for a channel with a nat of signal, or with the most there is."""
    enough = jnp.minimum(nats.max(), 1)
    return jnp.where(enough > 0, jnp.minimum(nats / jnp.maximum(enough, _FEWEST_NATS), 1) ** 2, 1)
