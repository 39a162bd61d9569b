"""An agent's networks: our MLP or the user's module, with or without a recurrent core."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from vime_jax._networks import MLP
from vime_jax.agents._perception import perceive
from vime_jax.agents._view import Features, Seen

NetworkFactory = Callable[..., nn.Module]


class Ours(MLP):
    """An MLP, behind an embedding for each grid of categories and convolutions for each image."""

    @nn.compact
    def __call__(self, x: Features) -> jax.Array:
        return self._layers(perceive(x), was_rows=not (isinstance(x, Seen) and x.grids))


class Own(nn.Module):
    """The user's module. It always gets rows, [batch, features], whatever axes we have."""

    factory: NetworkFactory
    outputs: int

    @nn.compact
    def __call__(self, features: Features) -> jax.Array:
        x = perceive(features)
        module, rows = self.factory(outputs=self.outputs), x.reshape(-1, x.shape[-1])
        if not isinstance(module, nn.Module):
            raise ValueError(f"a network must be a flax.linen.Module, got {type(module).__name__}")
        output, name = module(rows), type(module).__name__
        shape = jax.tree.map(jnp.shape, output)
        if shape != (len(rows), self.outputs):
            raise ValueError(
                f"{name} must map [batch, features] to [batch, {self.outputs}], but "
                f"maps {rows.shape} to {shape}"
            )
        if others := set(module.variables) - {"params"}:
            raise ValueError(f"{name} has {', '.join(others)}, and only params can be trained")
        return output.reshape(*x.shape[:-1], self.outputs).astype(jnp.float32)


class Recurrent(nn.Module):
    """A GRU, whose state `head` sees beside the features."""

    head: nn.Module
    memory_size: int

    @nn.compact
    def __call__(self, memory: jax.Array, features: Features) -> tuple[jax.Array, jax.Array]:
        x = perceive(features)
        memory, _ = nn.GRUCell(self.memory_size, name="core")(memory, x)
        return memory, self.head(jnp.concatenate([x, memory], axis=-1))


def network(
    factory: NetworkFactory | None,
    hidden_sizes: tuple[int, ...],
    outputs: int,
    memory_size: int = 0,
    **options: Any,
) -> nn.Module:
    """`options` are those of our MLP."""
    ours = Ours(hidden_sizes, outputs, **options)
    head = ours if factory is None else Own(factory, outputs)
    return Recurrent(head, memory_size) if memory_size else head


def blank_memory(module: nn.Module) -> jax.Array | None:
    return jnp.zeros(module.memory_size, jnp.float32) if isinstance(module, Recurrent) else None


def init_network(module: nn.Module, key: jax.Array, x: Features) -> Any:
    memory = blank_memory(module)
    return module.init(key, x) if memory is None else module.init(key, memory, x)


def step_network(module: nn.Module, params: Any, memory: Any, x: Features) -> tuple[Any, Any]:
    """The next memory, and the output. Without a recurrent core, memory is None."""
    if memory is None:
        return None, module.apply(params, x)
    return module.apply(params, memory, x)
