"""A bonus for any of rejax's algorithms, all of which step through the same two properties."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct

from vime_jax._settings import number
from vime_jax.bonuses import Bonus
from vime_jax.interop._batched import Weight, with_bonus


def rejax_with_bonus(algorithm: Any, bonus: Bonus, eta: Weight) -> Any:
    """`algorithm`, training on r + η · bonus. Its evaluation still reports the task's reward.

    The belief is `train_state.env_state.bonus`. A number for η becomes the pytree field `eta`, so
    `jax.vmap` can sweep it like any other hyperparameter.

    Args:
        algorithm: A rejax algorithm, created with `env=FiveValueEnv(env)`.
        bonus: Any `Bonus`. For discrete actions, give its factory `num_actions`.
        eta: As for `with_bonus`. A schedule gets the count of vector steps.
    """
    if isinstance(algorithm, type) or not hasattr(algorithm, "vmap_step"):
        raise TypeError("expected a rejax algorithm, as returned by rejax.PPO.create(...)")
    if hasattr(algorithm, "eta_schedule"):
        raise ValueError("this algorithm has a bonus already")
    fields = {f.name: getattr(algorithm, f.name) for f in dataclasses.fields(algorithm)}
    weight = {"eta_schedule": eta} if callable(eta) else {"eta": number("eta", eta)}
    base: Any = type(algorithm)
    return _curious_class(base)(**fields, **weight, bonus=bonus)


@functools.cache
def _curious_class(base: Any) -> Any:
    class Curious(base):
        bonus: Any = struct.field(pytree_node=False, default=None)
        eta_schedule: Any = struct.field(pytree_node=False, default=None)
        eta: Any = None

        @property
        def vmap_reset(self) -> Any:
            return self._with_bonus()[0]

        @property
        def vmap_step(self) -> Any:
            return self._with_bonus()[1]

        def _with_bonus(self) -> tuple[Any, Any]:
            plain_step = super().vmap_step

            def step(*arguments: jax.Array) -> Any:
                if len(result := plain_step(*arguments)) != 5:
                    raise ValueError("create the algorithm with env=vj.interop.FiveValueEnv(env)")
                return result

            space = self.action_space
            action = jnp.zeros(space.shape, space.dtype)
            weight = self.eta_schedule or self.eta
            return with_bonus(super().vmap_reset, step, self.bonus, weight, example_action=action)

    Curious.__name__ = Curious.__qualname__ = f"Curious{base.__name__}"
    return Curious
