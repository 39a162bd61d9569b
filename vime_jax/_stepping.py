"""One step of an environment that was written for either of gymnax's interfaces."""

from typing import Any

import jax
import jax.numpy as jnp


def full_step(env: Any, key: jax.Array, state: Any, action: Any, params: Any) -> tuple[Any, ...]:
    """(obs, state, reward, terminated, truncated, info), as in gymnax 1.1.

    `info["final_observation"]` is None if an older `step` leaves no way to know it.
    """
    result = env.step(key, state, action, params)
    if len(result) == 6 and "final_observation" in result[-1]:
        return result
    if len(result) != 5:
        raise ValueError(
            "step must return (obs, state, reward, terminated, truncated, info) with "
            "info['final_observation'], as in gymnax 1.1, or (obs, state, reward, done, info)"
        )
    obs, after, reward, done, info = result
    done, info = jnp.asarray(done, bool), dict(info)
    truncated = done & jnp.asarray(info.get("truncated", _is_last_step(state, params)), bool)
    terminated = jnp.asarray(info.get("terminated", done & ~truncated), bool)
    if "final_observation" not in info:
        info["final_observation"] = _before_reset(env, key, state, action, params)
    return obs, after, reward, terminated, truncated, info


def _is_last_step(state: Any, params: Any) -> Any:
    """By gymnax's names. Its wrappers keep the task's state as `env_state`."""
    while hasattr(state, "env_state"):
        state = state.env_state
    if hasattr(state, "time") and hasattr(params, "max_steps_in_episode"):
        return state.time + 1 >= params.max_steps_in_episode
    return False


def _before_reset(env: Any, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
    """The older `step` calls `step_env` with the first half of its key, and so can be repeated.

    A wrapper that only forwards `step_env` would be bypassed. Any other mismatch shows as a foreign
    final observation.
    """
    if not hasattr(type(env), "step_env"):
        return None
    try:
        return env.step_env(jax.random.split(key)[0], state, action, params)[0]
    except NotImplementedError:
        return None
