"""Row-wise operations on batched pytrees, shared by the bonuses and the agents."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Beyond this a simulator has blown up, and sums of squares would overflow float32.
_LARGEST_USABLE = 1e15


def as_rows(tree: Any, batch_shape: tuple[int, ...]) -> jax.Array:
    """All the leaves' features side by side: float32 [*batch_shape, features]."""
    if any(map(jnp.iscomplexobj, jax.tree.leaves(tree))):
        raise ValueError("complex values would lose their imaginary part; give it as a feature")
    leaves = [jnp.asarray(leaf, jnp.float32) for leaf in jax.tree.leaves(tree)]
    return jnp.concatenate(
        [leaf.reshape(*batch_shape, math.prod(leaf.shape[len(batch_shape) :])) for leaf in leaves],
        axis=-1,
    )


def without_wrapping(tree: Any) -> Any:
    """`tree`, with NumPy integers that JAX would silently cut to 32 bits as floats."""

    def widen(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | np.integer) or leaf.dtype.kind not in "iu":
            return leaf
        fits = np.all(leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype)) == leaf)
        return leaf if fits else leaf.astype(np.float32)

    return jax.tree.map(widen, tree)


def jit_without_wrapping(function: Callable[..., Any]) -> Any:
    """`jax.jit(function)` on arguments `without_wrapping`."""
    jitted: Any = jax.jit(function)

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return jitted(*without_wrapping(arguments), **without_wrapping(named))

    vars(call).update(lower=jitted.lower, trace=jitted.trace, eval_shape=jitted.eval_shape)
    return call


def usable(rows: jax.Array) -> jax.Array:
    """Which rows hold no NaN, infinity or overflowing value."""
    return jnp.all(jnp.abs(rows) <= _LARGEST_USABLE, axis=-1)


def without_junk(tree: Any) -> Any:
    """`tree`, with zeros in place of the values that are not `usable`."""

    def clean(leaf: jax.Array) -> jax.Array:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return jnp.where(usable(leaf[..., None].astype(jnp.float32)), leaf, 0)

    return jax.tree.map(clean, tree)


def select(condition: jax.Array, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two pytrees, with `condition` aligned to their leading axes."""

    def pick(a: jax.Array, b: jax.Array) -> jax.Array:
        trailing = (1,) * (jnp.ndim(a) - condition.ndim)
        return jnp.where(condition.reshape(condition.shape + trailing), a, b)

    return jax.tree.map(pick, if_true, if_false)


def when(condition: jax.Array, change: Callable[..., Any], tree: Any, *arguments: Any) -> Any:
    """`change(tree, *arguments)` if `condition` holds, and otherwise `tree`.

    Under vmap a `cond` always pays for both branches. A loop that runs once or not at all is
    skipped unless the condition holds somewhere in the batch.

    XLA moves work that does not depend on the loop's carry in front of it, where it always runs.
    The barrier ties `arguments` to the carry, so pass the inputs of costly work there.
    """

    def once(carry: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
        _, tied = jax.lax.optimization_barrier((carry[0], arguments))
        return varying((jnp.zeros((), bool), change(carry[1], *tied)), carry)

    start = varying((condition, tree), arguments)
    return jax.lax.while_loop(lambda carry: carry[0], once, start)[1]


@jax.custom_batching.custom_vmap
def in_any_run(condition: jax.Array) -> jax.Array:
    """`condition`, or under vmap whether it holds anywhere. `when` then copies nothing."""
    return condition


@in_any_run.def_vmap
def _in_any_of_the_batch(size: int, batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_run(condition.any()), False


def varying(carry: Any, *inputs: Any) -> Any:
    """A loop's `carry`, typed inside `shard_map` to differ wherever it or any of `inputs` does."""

    def axes(tree: Any) -> set[Any]:
        types = map(jax.typeof, jax.tree.leaves(tree))
        return {axis for each in types for axis in each.manual_axis_type.varying}

    if not (wanted := axes((carry, inputs))):
        return carry
    return jax.tree.map(
        lambda leaf: jax.lax.pcast(leaf, tuple(wanted - axes(leaf)), to="varying"), carry
    )


def where_measured(is_measured: jax.Array, value: jax.Array) -> jax.Array:
    """`value`, or NaN where there is none. `jax.debug_nans` would stop at that, so it gets −inf."""
    return jnp.where(is_measured, value, -jnp.inf if jax.debug_nans.value else jnp.nan)


def cast_like(tree: Any, like: Any) -> Any:
    """`tree` with the dtypes of `like`, none of them weak, so that a loop compiles only once."""

    def cast(leaf: jax.Array, target: jax.Array) -> jax.Array:
        dtype = jax.typeof(target).dtype
        is_key = jnp.issubdtype(dtype, jax.dtypes.prng_key)
        return leaf if is_key else jax.lax.convert_element_type(leaf, dtype)

    return jax.tree.map(cast, tree, like)


def strongly_typed(tree: Any) -> Any:
    return cast_like(tree, tree)


def take(tree: Any, rows: Any) -> Any:
    """Each array of `tree` at `rows` of its first axis."""
    return jax.tree.map(lambda leaf: leaf[rows], tree)


def masked_mean(values: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean over the rows of `values` where `mask` holds, or 0 if it holds nowhere."""
    total = jnp.sum(select(mask, values, jnp.zeros_like(values)), axis=0)
    return total / jnp.maximum(jnp.sum(mask, dtype=values.dtype), 1)
