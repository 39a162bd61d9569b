"""Whether `info["final_observation"]` can be trusted.

Where an episode goes on, it is the observation itself. Most wrappers change only the latter, and
so leave the final observation in other units.
"""

from typing import Any

import jax
import jax.numpy as jnp

from vime_jax._arrays import as_rows


def is_foreign(final_obs: Any, obs: Any, ended: jax.Array) -> jax.Array:
    """Which steps show that `final_obs` is not in the units of the `obs` that followed them."""
    final_shapes, shapes = (jax.tree.map(jnp.shape, each) for each in (final_obs, obs))
    if final_shapes != shapes:
        raise ValueError(
            f"the final observations have shape {final_shapes}, and the observations {shapes}; "
            "a wrapper that reshapes one must also reshape info['final_observation']"
        )

    def differs(final: jax.Array, leaf: jax.Array) -> jax.Array:
        final, leaf = as_rows(final, ended.shape), as_rows(leaf, ended.shape)
        # One formula may round in two ways.
        rounding = 1e-6 * jnp.max(jnp.abs(leaf), axis=-1, keepdims=True, initial=0)
        return jnp.any(jnp.abs(final - leaf) > rounding, axis=-1)

    return ~ended & jnp.stack(jax.tree.leaves(jax.tree.map(differs, final_obs, obs))).any(axis=0)
