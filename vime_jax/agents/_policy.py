"""A trained policy, complete with its normaliser and action bounds."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from vime_jax._moments import Moments
from vime_jax.agents._actions import Actions
from vime_jax.agents._networks import Recurrent, blank_memory, step_network
from vime_jax.agents._view import View, masked


@struct.dataclass
class Policy:
    """A pytree that maps one observation to one action: `policy(obs)`. Batch it with `jax.vmap`.

    Attributes:
        is_sampled: It is evaluated by sampled actions, so give it a key to get the same returns.
    """

    _params: Any
    _moments: Moments | None
    _actions: Actions
    _actor: nn.Module = struct.field(pytree_node=False)
    _obs_shapes: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)
    _view: View = struct.field(pytree_node=False)
    is_sampled: bool = struct.field(pytree_node=False, default=False)

    def __call__(self, obs: Any, key: jax.Array | None = None) -> jax.Array:
        """The deterministic action, or a sampled one when given a `key`."""
        if isinstance(self._actor, Recurrent):
            raise ValueError(
                "this policy is recurrent: start an episode with memory = policy.initial_memory(), "
                "and act by memory, action = policy.step(memory, obs)"
            )
        return self.step(None, obs, key)[1]

    def initial_memory(self) -> jax.Array | None:
        """The memory at the start of an episode. None, unless the policy is recurrent."""
        return blank_memory(self._actor)

    def step(self, memory: Any, obs: Any, key: jax.Array | None = None) -> tuple[Any, jax.Array]:
        """The next memory and the action. This works for any policy, recurrent or not."""
        shapes = tuple(jnp.shape(leaf) for leaf in jax.tree.leaves(obs))
        if shapes != self._obs_shapes:
            raise ValueError(
                f"a policy takes one observation, with leaves of shape {self._obs_shapes}, got "
                f"{shapes}; use jax.vmap(policy) for a batch"
            )
        x, actions = self._view.features(self._moments, obs, ()), self._actions
        memory, output = step_network(self._actor, self._params, memory, x)
        output = masked(output, x)
        action = actions.greedy(output) if key is None else actions.sample(key, output)
        return memory, actions.to_env(action)


def initial_memory(policy: Any) -> Any:
    """For any agent's policy, which may be a bare function of the observation."""
    return policy.initial_memory() if hasattr(policy, "initial_memory") else None


def step_policy(policy: Any, memory: Any, obs: Any, key: jax.Array) -> tuple[Any, jax.Array]:
    """One step of any agent's policy, as it is evaluated."""
    if isinstance(policy, Policy) and policy.is_sampled:
        return policy.step(memory, obs, key)
    return policy.step(memory, obs) if hasattr(policy, "initial_memory") else (None, policy(obs))
