"""Turning transitions with any leading axes into checked, flat rows."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax._arrays import as_rows, usable
from vime_jax.bonuses._encoder import Encoder, draw_encoder, encode
from vime_jax.bonuses._interface import Transition


class Rows(NamedTuple):
    """Transitions as a model's inputs (obs, action) and targets, zeroed where not `valid`.

    `invalid` counts the rows that the caller's mask let through but that cannot be used. `obs` and
    `action` are the parts of `inputs`, but are not zeroed. `raw_obs` is `obs` before any encoding.
    """

    inputs: jax.Array
    targets: jax.Array
    valid: jax.Array
    invalid: jax.Array
    batch_shape: tuple[int, ...]
    obs: jax.Array
    action: jax.Array
    raw_obs: jax.Array


def flatten(
    example: Transition,
    transitions: Transition,
    mask: jax.Array | None = None,
    *,
    num_actions: int | None = None,
) -> tuple[Transition, jax.Array]:
    """Any `transitions` as float32 features, with the same leading axes, and which are valid.

    Pytrees are laid side by side, and with `num_actions` the action is one-hot. A transition that
    is masked out, not finite or has no such action is not valid, and is all zeros.

    Args:
        example: The one given to `init`, which tells leading axes from features.
        transitions: As given to `update` or `score`.
        mask: Likewise.
        num_actions: As for `vime`.
    """
    template = _as_arrays(example)
    rows = to_rows(template, transitions, mask, num_actions=num_actions, predict_change=False)
    obs, action = jnp.split(rows.inputs, [rows.targets.shape[1]], axis=1)
    parts = (part.reshape(*rows.batch_shape, part.shape[1]) for part in (obs, action, rows.targets))
    return Transition(*parts), rows.valid.reshape(rows.batch_shape)


def make_template(example: Transition, num_actions: int | None) -> Transition:
    """Zeros shaped like one transition. Kept in the state, they tell batch axes from features."""
    template = jax.tree.map(lambda leaf: jnp.zeros(jnp.shape(leaf), bool), _as_arrays(example))
    obs, next_obs = (jax.tree.map(jnp.shape, o) for o in (template.obs, template.next_obs))
    if obs != next_obs:
        raise ValueError(f"obs and next_obs must have the same shape, got {obs} and {next_obs}")
    if num_actions is not None and sum(a.size for a in jax.tree.leaves(template.action)) != 1:
        raise ValueError(
            "with num_actions, the example must be one unbatched transition with one integer "
            f"action, got an action of shape {jax.tree.map(jnp.shape, template.action)}"
        )
    if rows := _rows_if_batch(template):
        # A grid may happen to have as many rows as its action has entries, so this is no error.
        message = f"the example looks like a batch of {rows}, and is taken as one transition"
        warnings.warn(message, stacklevel=2)
    return template


def with_encoder(
    key: jax.Array, template: Transition, example: Transition, size: int
) -> Transition | Encoder:
    """`template`, within an encoder if the example's observation needs one."""
    weights = draw_encoder(key, _as_arrays(example).obs, size)
    return Encoder(template, weights) if weights else template


def bare(template: Transition | Encoder) -> Transition:
    return template.template if isinstance(template, Encoder) else template


def has_boolean_observations(example: Transition) -> bool:
    parts = _as_arrays(example)
    return all(leaf.dtype == bool for leaf in jax.tree.leaves((parts.obs, parts.next_obs)))


def to_rows(
    template: Transition | Encoder,
    transitions: Transition,
    mask: jax.Array | None,
    *,
    num_actions: int | None,
    predict_change: bool,
    only_bits: bool = False,
) -> Rows:
    """Flatten `transitions`, and mask out those that are not finite or have no such action.

    With `only_bits`, so are those whose observations hold anything but 0 and 1.
    """
    transitions = jax.lax.stop_gradient(_as_arrays(transitions))
    batch_shape = leading_shape(bare(template), transitions)
    if mask is not None and jnp.shape(mask) != batch_shape:
        raise ValueError(
            f"mask must have the transitions' leading shape {batch_shape}, got {jnp.shape(mask)}"
        )
    parts = [as_rows(part, batch_shape) for part in transitions]
    obs, action, next_obs = (part.reshape(-1, part.shape[-1]) for part in parts)
    raw_obs = obs
    if isinstance(template, Encoder):
        obs = encode(template.weights, transitions.obs, batch_shape)
        next_obs = encode(template.weights, transitions.next_obs, batch_shape)
    sound = usable(obs) & usable(action) & usable(next_obs)
    if only_bits:
        sound &= jnp.all(((obs == 0) | (obs == 1)) & ((next_obs == 0) | (next_obs == 1)), axis=-1)
    if num_actions is not None:
        is_action = action == jnp.arange(num_actions, dtype=jnp.float32)
        sound &= is_action.any(axis=-1)
        action = is_action.astype(jnp.float32)
    wanted = jnp.ones_like(sound) if mask is None else jnp.asarray(mask, bool).ravel()
    valid = wanted & sound
    return Rows(
        inputs=jnp.where(valid[:, None], jnp.concatenate([obs, action], axis=-1), 0),
        targets=jnp.where(valid[:, None], next_obs - obs if predict_change else next_obs, 0),
        valid=valid,
        invalid=jnp.sum(wanted & ~sound, dtype=jnp.int32),
        batch_shape=batch_shape,
        obs=obs,
        action=action,
        raw_obs=raw_obs,
    )


def _as_arrays(transitions: Any) -> Transition:
    if not all(hasattr(transitions, field) for field in Transition._fields):
        raise TypeError(
            f"expected a Transition(obs, action, next_obs), got {type(transitions).__name__}"
        )
    parts = Transition(transitions.obs, transitions.action, transitions.next_obs)
    return jax.tree.map(jnp.asarray, parts)


def leading_shape(template: Transition, transitions: Transition) -> tuple[int, ...]:
    """The axes that `transitions` has before those of the unbatched `template`."""
    structures: list[Any] = [jax.tree.structure(tree) for tree in (template, transitions)]
    if structures[0] != structures[1]:
        raise ValueError(
            f"transitions must be structured like the example {structures[0]}, got {structures[1]}"
        )
    leading = {}
    for (path, leaf), like in zip(
        jax.tree.leaves_with_path(transitions), jax.tree.leaves(template), strict=True
    ):
        name = jax.tree_util.keystr(path).lstrip(".")
        axes = leaf.ndim - like.ndim
        if axes < 0 or leaf.shape[axes:] != like.shape:
            raise ValueError(
                f"{name} has shape {leaf.shape}, which does not end in {like.shape}, the shape of "
                "the unbatched example given to init"
            )
        leading[name] = leaf.shape[:axes]
    if len(set(leading.values())) > 1:
        raise ValueError(f"transitions must share one leading shape, got {leading}")
    shape = next(iter(leading.values()))
    if not shape and (rows := _rows_if_batch(template)):
        raise ValueError(
            f"the example given to init looks like a batch of {rows}, which would get one score. "
            "Give init one transition, or if that is one, give this call a leading axis"
        )
    return shape


def _rows_if_batch(template: Transition) -> int | None:
    """The length of a first axis that every array has, if the observation has more axes."""
    first = {jnp.shape(leaf)[:1] for leaf in jax.tree.leaves(template)}
    has_more = any(jnp.ndim(leaf) > 1 for leaf in jax.tree.leaves(template.obs))
    return first.pop()[0] if has_more and len(first) == 1 and first != {(1,)} else None
