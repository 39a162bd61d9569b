"""A bonus on the user's own features of the observations."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from vime_jax._arrays import as_rows, jit_without_wrapping, select, usable, without_junk
from vime_jax.bonuses._features import leading_shape, make_template
from vime_jax.bonuses._interface import Bonus, BonusInfo, Episodic, Transition, with_abilities


class EncodedState(NamedTuple):
    variables: Any
    template: Transition
    bonus: Any


def with_features(bonus: Bonus, module: nn.Module, variables: Any = None) -> Bonus:
    """`bonus`, which sees what `module` makes of each observation in place of the observation.

    The module is never trained: a bonus counts on features that keep their meaning.

    Args:
        bonus: Any `Bonus`. It keeps its abilities.
        module: A Flax module from a batch of observations, with their own shapes and dtypes, to a
            batch of features.
        variables: Its weights, such as pretrained ones. By default they are random.
    """
    if not isinstance(module, nn.Module):
        raise ValueError(f"features must be a flax.linen.Module, got {type(module).__name__}")

    def encode(state: EncodedState, transitions: Transition) -> Transition:
        transitions = jax.tree.map(jnp.asarray, Transition(*transitions))
        shape = leading_shape(state.template, transitions)
        rows = math.prod(shape)

        def features(obs: Any) -> Any:
            batch = jax.tree.map(lambda leaf: leaf.reshape(rows, *leaf.shape[len(shape) :]), obs)
            encoded = jnp.asarray(module.apply(state.variables, without_junk(batch)), jnp.float32)
            if encoded.shape[:1] != (rows,):
                name = type(module).__name__
                raise ValueError(f"{name} must keep its batch axis of {rows}, got {encoded.shape}")
            # The bonus must still find, and count, the rows that were not finite.
            encoded = select(usable(as_rows(batch, (rows,))), encoded, encoded + jnp.inf)
            return encoded.reshape(shape + encoded.shape[1:])

        obs, action, next_obs = transitions
        return jax.lax.stop_gradient(Transition(features(obs), action, features(next_obs)))

    def init(key: jax.Array, example: Transition) -> EncodedState:
        module_key, bonus_key = jax.random.split(key)
        batch = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], example.obs)
        weights = module.init(module_key, batch) if variables is None else variables
        state = EncodedState(weights, make_template(example, None), None)
        return state._replace(bonus=bonus.init(bonus_key, encode(state, example)))

    def update(
        key: jax.Array, state: EncodedState, transitions: Transition, mask: jax.Array | None = None
    ) -> tuple[EncodedState, BonusInfo]:
        inner, info = bonus.update(key, state.bonus, encode(state, transitions), mask)
        return state._replace(bonus=inner), info

    def score(
        key: jax.Array, state: EncodedState, transitions: Transition, mask: jax.Array | None = None
    ) -> jax.Array:
        return bonus.score(key, state.bonus, encode(state, transitions), mask)

    inner_gain: Any = bonus.expected_gain
    inner_episodic: Any = bonus.episodic

    def expected_gain(key: jax.Array, state: EncodedState, obs: Any, action: Any) -> jax.Array:
        return inner_gain(key, state.bonus, encode(state, Transition(obs, action, obs)).obs, action)

    def step(key: jax.Array, state: EncodedState, memory: Any, transition: Transition) -> Any:
        return inner_episodic.step(key, state.bonus, memory, encode(state, transition))

    jit = jit_without_wrapping
    episodic = Episodic(lambda state: inner_episodic.start(state.bonus), step)
    return with_abilities(
        Bonus(jit(init), jit(update), jit(score)),
        expected_gain if inner_gain else None,
        episodic if inner_episodic else None,
    )
