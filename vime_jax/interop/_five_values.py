"""gymnax 1.x for agents that were written against its older `step`."""

from typing import Any

import jax
import jax.numpy as jnp


class FiveValueEnv:
    """`env` with a `step` that returns `(obs, state, reward, done, info)`. It survives `deepcopy`.

    The info keeps `terminated`, `truncated` and `final_observation`.
    """

    def __init__(self, env: Any) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        # Copying and unpickling look up attributes before `_env` exists.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._env, name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FiveValueEnv":
        # An environment has no state, and gymnax's own wrappers cannot be copied.
        return FiveValueEnv(self._env)

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        """Step, with `done` true where the episode terminated or was truncated."""
        obs, state, reward, *flags, info = self._env.step(key, state, action, params)
        return obs, state, reward, jnp.logical_or(flags[0], flags[-1]), info
