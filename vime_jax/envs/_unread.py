"""Finding a parameter that an environment has, but never reads."""

import dataclasses
from typing import Any

import jax
from jax.interpreters import partial_eval


def is_unread(env: Any, params: Any, name: str) -> bool:
    """Whether resets, steps and the action bounds are all provably independent of `name`."""

    def outputs(value: jax.Array, key: jax.Array) -> Any:
        changed = dataclasses.replace(params, **{name: value})
        space, (obs, state) = env.action_space(changed), env.reset(key, changed)
        bounds = [getattr(space, bound, None) for bound in ("low", "high")]
        return bounds, obs, state, env.step(key, state, space.sample(key), changed)

    try:
        jaxpr = jax.make_jaxpr(outputs)(getattr(params, name), jax.random.key(0)).jaxpr
    except Exception:
        # It cannot be traced, so Python code reads it; or the task is broken, as training will say.
        return False
    _, is_used = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return not any(is_used[:-1])
