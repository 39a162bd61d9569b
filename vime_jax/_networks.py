"""The deterministic networks: actors, critics and the comparators' models."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from vime_jax._kernels import ROUNDED, WIDE, computed_once, contract


class MLP(nn.Module):
    """A ReLU network. By default its output starts near zero.

    `in_columns` computes the same on [features, batch], where no activation has to be transposed
    for the gradient. Only then does `bfloat16` apply.
    """

    hidden_sizes: tuple[int, ...]
    outputs: int
    output_scale: float = 0.01
    in_columns: bool = False
    bfloat16: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return self._layers(x, was_rows=True)

    @nn.nowrap
    def _layers(self, x: jax.Array, was_rows: bool) -> jax.Array:
        """Unless it `was_rows`, `x` is the transpose of what lies in memory."""
        batch_shape = x.shape[:-1]
        if self.in_columns:
            x = x.reshape(math.prod(batch_shape), -1).T.astype(jnp.float32)
        for depth, width in enumerate(self.hidden_sizes):
            x = nn.relu(self._dense(depth, width, 1.0, was_rows and depth == 0)(x))
        x = self._dense(len(self.hidden_sizes), self.outputs, self.output_scale)(x)
        return computed_once(x).T.reshape(*batch_shape, self.outputs) if self.in_columns else x

    @nn.nowrap
    def _dense(self, depth: int, width: int, scale: float, was_rows: bool = False) -> nn.Module:
        initializer = nn.initializers.variance_scaling(scale, "fan_in", "uniform")
        if self.in_columns:
            return _ColumnDense(width, initializer, self.bfloat16, was_rows, name=f"Dense_{depth}")
        return nn.Dense(width, kernel_init=initializer, name=f"Dense_{depth}")


class _ColumnDense(nn.Module):
    """`nn.Dense`, with the same weights, from [inputs, batch] to [width, batch].

    Where a wide input `was_rows` in memory, the narrow output is transposed in its place.
    """

    width: int
    initializer: nn.initializers.Initializer
    bfloat16: bool
    was_rows: bool

    @nn.compact
    def __call__(self, columns: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.initializer, (len(columns), self.width), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.width,), jnp.float32)
        precision = ROUNDED if self.bfloat16 else None
        if self.was_rows and len(columns) > WIDE:
            return computed_once(contract(columns.T, kernel, (1, 0), precision)).T + bias[:, None]
        return contract(kernel, columns, (0, 0), precision) + bias[:, None]


def ensemble(members: int, kind: Any = MLP, *, shared_input: bool = True) -> Any:
    """Independent networks in one product a layer: [members, batch, outputs]."""
    return nn.vmap(
        kind,
        variable_axes={"params": 0},
        split_rngs={"params": True},
        in_axes=None if shared_input else 0,
        axis_size=members,
    )
