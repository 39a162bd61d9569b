"""The scale at which PPO's networks see a wide observation."""

import jax.numpy as jnp

from vime_jax._moments import Moments

_MOST_AT_FULL_SIZE = 1024


def for_width(moments: Moments | None) -> Moments | None:
    """The moments to standardise by: `moments` themselves, unless there are very many features.

    Adam moves each weight about as far, so a step moves the first layer more the more inputs it
    has. Those of a wide observation therefore shrink with their count. Its flags are not divided by
    their spread, which would make the rarest the loudest.
    """
    if moments is None or moments.mean.size <= _MOST_AT_FULL_SIZE:
        return moments
    # The variance that a feature has if it is always 0 or 1.
    of_a_flag = moments.mean * (1 - moments.mean)
    is_flag = jnp.isclose(moments.variance, of_a_flag, rtol=1e-3, atol=1e-6)
    variance = jnp.where(is_flag, 1, moments.variance)
    return moments._replace(variance=variance * (moments.mean.size / _MOST_AT_FULL_SIZE))
