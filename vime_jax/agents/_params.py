"""Environment parameters that differ between the environments of one run."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def check(env: Any, params: Any, num_envs: int) -> None:
    differing = _differing(env, params)
    for path, leaf in jax.tree.leaves_with_path(params):
        if path in differing and len(leaf) != num_envs:
            raise ValueError(
                f"env_params{jax.tree_util.keystr(path)} has {len(leaf)} values; give one, or one "
                f"for each of the {num_envs} environments"
            )
    if differing:
        each, axes = spread(env, params, num_envs)
        for bound in jax.vmap(lambda p: _action_bounds(env, p), (axes,))(each):
            if not isinstance(bound, jax.core.Tracer) and np.any(bound != bound[0]):
                raise ValueError("env_params must give every environment the same action bounds")


def spread(env: Any, params: Any, count: int) -> tuple[Any, Any]:
    """`params` for `count` environments, with each value in an equal share, and vmap's axes."""
    if not (differing := _differing(env, params)):
        return params, None

    def share_out(path: Any, leaf: Any) -> Any:
        return leaf[np.arange(count) * len(leaf) // count] if path in differing else leaf

    axes = jax.tree.map_with_path(lambda path, _: 0 if path in differing else None, params)
    return jax.tree.map_with_path(share_out, params), axes


def of_first(env: Any, params: Any) -> Any:
    differing = _differing(env, params)
    return _first_at(differing, params) if differing else params


def _differing(env: Any, params: Any) -> set[Any]:
    """The paths with an axis more than by default, unless one environment can take them so."""
    usual = dict(jax.tree.leaves_with_path(getattr(env, "default_params", None)))
    longer = {
        path
        for path, leaf in jax.tree.leaves_with_path(params)
        if path in usual and np.ndim(leaf) == np.ndim(usual[path]) + 1
    }
    if not longer:
        return longer
    wanted = _shapes(env, _first_at(longer, params))
    try:
        return longer if _shapes(env, params) != wanted else set()
    except (TypeError, ValueError):
        return longer


def _first_at(paths: set[Any], params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, leaf: leaf[0] if path in paths else leaf, params)


def _shapes(env: Any, params: Any) -> Any:
    def first_step(key: jax.Array) -> Any:
        _, state = env.reset(key, params)
        return env.step(key, state, env.action_space(params).sample(key), params)

    return [leaf.shape for leaf in jax.tree.leaves(jax.eval_shape(first_step, jax.random.key(0)))]


def _action_bounds(env: Any, params: Any) -> list[jax.Array]:
    space = env.action_space(params)
    return [jnp.asarray(getattr(space, name, 0)) for name in ("low", "high")]
