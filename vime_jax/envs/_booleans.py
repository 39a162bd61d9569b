"""Tasks whose observations are floats that only ever hold 0 or 1."""

from typing import Any

import jax
from gymnax.environments.bsuite import Catch, DeepSea
from gymnax.environments.minatar import MinAsterix, MinBreakout, MinFreeway, MinSpaceInvaders
from gymnax.wrappers.purerl import GymnaxWrapper

# A Box from 0 to 1 cannot say this. A subclass might observe something else, so it does not count.
_BOOLEAN_TASKS = (Catch, DeepSea, MinAsterix, MinBreakout, MinFreeway, MinSpaceInvaders)


def with_boolean_observations(env: Any) -> Any:
    """`env`, observed as booleans if nothing is lost by that, so that it is stored in bits."""
    return _AsBooleans(env) if type(env) in _BOOLEAN_TASKS else env


class _AsBooleans(GymnaxWrapper):
    def reset(self, key: jax.Array, params: Any = None) -> tuple[jax.Array, Any]:
        obs, state = self._env.reset(key, params)
        return obs > 0, state

    def step(self, key: jax.Array, state: Any, action: Any, params: Any = None) -> tuple[Any, ...]:
        obs, *outcome, info = self._env.step(key, state, action, params)
        return obs > 0, *outcome, info | {"final_observation": info["final_observation"] > 0}
