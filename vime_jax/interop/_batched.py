"""Adding a bonus to the reward of a batch of environments, which share one belief."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from vime_jax._arrays import cast_like, select
from vime_jax._random import light_key, ordinary_keys
from vime_jax._settings import number
from vime_jax._successors import is_foreign
from vime_jax.bonuses import Bonus, Transition, start_episodes, step_episodes

Weight = ArrayLike | Callable[[jax.Array], ArrayLike]

# As the first word of `key_data`, this remembers that the final observations are in other units.
# A field of its own would keep the states that hosts have saved from loading.
_FOREIGN = 0


class CuriousState(NamedTuple):
    """The state of environments wrapped by `with_bonus`: plain arrays, to save with the host's.

    Attributes:
        env_state: The wrapped environments' state.
        bonus: The bonus's state. It has no axis of environments. With an episodic bonus, it is a
            pair of that state and each environment's memory.
        obs: The latest observations.
        steps: Calls of `step` so far, which a schedule for η gets.
        key_data: The bonus's own randomness, so that it uses none of the host's.
    """

    env_state: Any
    bonus: Any
    obs: Any
    steps: jax.Array
    key_data: jax.Array


def with_bonus(
    reset: Callable[..., tuple[Any, Any]],
    step: Callable[..., tuple[Any, ...]],
    bonus: Bonus,
    eta: Weight,
    *,
    example_action: Any,
) -> tuple[Callable[..., tuple[Any, CuriousState]], Callable[..., tuple[Any, ...]]]:
    """`reset` and `step` whose reward is r + η · bonus, and whose bonus learns at every step.

    The new `step` returns as many values as the old. Its info also holds `task_reward` and
    `bonus`, without η. An episode's last successor is `info["final_observation"]`. If there is
    none, or a wrapper has left it in other units, that step gets no bonus and is not learned from.
    The new `reset` starts a new belief, unless it is given the old state as `previous=`.

    Args:
        reset: `reset(keys, ...) -> (obs, state)` for a whole batch, such as a vmapped gymnax one.
        step: `step(keys, state, action, ...)` for that batch, which returns
            `(obs, state, reward, done, info)` or has `terminated, truncated` in place of `done`.
        bonus: Any `Bonus`.
        eta: Its weight in the task's units: a number, a tracer, or an optax schedule.
        example_action: One environment's action, for its shape.
    """
    if not callable(eta):
        eta = number("eta", eta)
    is_episodic = getattr(bonus, "episodic", None) is not None

    def with_blank_memory(belief: Any, obs: Any) -> Any:
        if not is_episodic:
            return belief
        return belief, start_episodes(bonus, belief, len(jax.tree.leaves(obs)[0]))

    def curious_reset(
        keys: jax.Array, *args: Any, previous: CuriousState | None = None, **kwargs: Any
    ) -> tuple[Any, CuriousState]:
        obs, env_state = reset(keys, *args, **kwargs)
        if any(jnp.ndim(leaf) == 0 for leaf in jax.tree.leaves(obs)):
            raise ValueError("with_bonus needs a batch of environments; vmap reset and step first")
        # A copy, since a buffer that is also the host's could not be donated.
        kept = cast_like(jax.tree.map(jnp.copy, obs), obs)
        if previous is not None:
            held = with_blank_memory(previous.bonus[0] if is_episodic else previous.bonus, obs)
            return obs, previous._replace(env_state=env_state, bonus=held, obs=kept)
        words = jax.random.key_data(keys)
        first = jax.random.wrap_key_data(
            words.reshape(-1, words.shape[-1])[0], impl=jax.random.key_impl(keys)
        )
        init_key, own_key = ordinary_keys(light_key(first), (2,))
        one = jax.tree.map(lambda leaf: leaf[0], obs)
        held = with_blank_memory(bonus.init(init_key, Transition(one, example_action, one)), obs)
        steps = jnp.zeros((), jnp.int32)
        return obs, CuriousState(env_state, held, kept, steps, _marked(own_key, False))

    def curious_step(
        keys: jax.Array, state: CuriousState, action: Any, *args: Any, **kwargs: Any
    ) -> tuple[Any, ...]:
        result = step(keys, state.env_state, action, *args, **kwargs)
        if len(result) not in (5, 6):
            raise ValueError(f"step must return five or six values, got {len(result)}")
        obs, env_state, reward, *flags, info = result
        if jnp.ndim(reward) == 0:
            raise ValueError("with_bonus needs a batch of environments; vmap reset and step first")
        done = jnp.logical_or(flags[0], flags[-1]).reshape(len(reward))
        next_obs, is_unknown = obs, jnp.ones((), bool)
        if (final_obs := info.get("final_observation")) is not None:
            is_unknown = (state.key_data[0] == _FOREIGN) | is_foreign(final_obs, obs, done).any()
            next_obs = select(done, cast_like(final_obs, obs), obs)

        own_key = jax.random.fold_in(light_key(state.key_data), state.steps)
        own_key, key = ordinary_keys(own_key, (2,))
        fresh, mask = Transition(state.obs, action, next_obs), ~(done & is_unknown)
        belief, memory = state.bonus if is_episodic else (state.bonus, None)
        memory, factor = step_episodes(
            bonus, jax.random.fold_in(key, 1), belief, memory, fresh, ended=done, mask=mask
        )
        belief, learned = bonus.update(key, belief, fresh, mask)
        curiosity = (factor * learned.bonus).reshape(jnp.shape(reward))
        weight = eta(state.steps) if callable(eta) else eta
        state = CuriousState(
            env_state,
            (belief, memory) if is_episodic else belief,
            cast_like(obs, state.obs),
            optax.safe_increment(state.steps),
            _marked(own_key, is_unknown),
        )
        info = {**info, "task_reward": reward, "bonus": curiosity}
        return obs, state, reward + weight * curiosity, *flags, info

    return curious_reset, curious_step


def _marked(key: jax.Array, is_final_foreign: ArrayLike) -> jax.Array:
    words = jax.random.key_data(key)
    return words.at[0].set(jnp.where(is_final_foreign, _FOREIGN, words[0] | 1))
