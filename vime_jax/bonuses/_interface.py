"""The interface that every exploration bonus implements."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp


class Transition(NamedTuple):
    """A step of an environment, or a batch of steps with any leading axes.

    Observations may be pytrees. `next_obs` is the true successor: at the end of an episode it is
    the final observation, never the first one of the next episode.
    """

    obs: Any
    action: Any
    next_obs: Any


class BonusInfo(NamedTuple):
    """What `Bonus.update` reports.

    Attributes:
        bonus: The score of the fresh transitions, before learning from them.
        metrics: Scalar diagnostics by name.
    """

    bonus: jax.Array
    metrics: dict[str, jax.Array]


class UpdateFn(Protocol):
    def __call__(
        self, key: jax.Array, state: Any, transitions: Transition, mask: jax.Array | None = None
    ) -> tuple[Any, BonusInfo]: ...


class ScoreFn(Protocol):
    def __call__(
        self, key: jax.Array, state: Any, transitions: Transition, mask: jax.Array | None = None
    ) -> jax.Array: ...


ExpectedGainFn = Callable[[jax.Array, Any, Any, Any], jax.Array]


class Episodic(NamedTuple):
    """What a bonus remembers within one episode of one environment. Agents vmap it.

    Attributes:
        start: `start(state) -> memory` at the start of an episode, from the bonus's state.
        step: `step(key, state, memory, transition) -> (memory, factor)` takes one unbatched
            transition. The factor multiplies that transition's score.
    """

    start: Callable[[Any], Any]
    step: Callable[[jax.Array, Any, Any, Transition], tuple[Any, jax.Array]]


class Bonus(NamedTuple):
    """An exploration bonus, as three pure functions over a state pytree.

    `mask` has the leading shape of `transitions`. A row where it is false scores 0 and reaches no
    pool, statistic or loss, whatever it holds.

    Attributes:
        init: `init(key, example) -> state`, from one unbatched `Transition`.
        update: `update(key, state, transitions, mask=None) -> (state, info)` learns from fresh
            transitions.
        score: `score(key, state, transitions, mask=None) -> bonus` is read-only, so it can relabel
            replay batches. The result has the leading shape of `transitions`, is normalised, and
            carries neither a weight η nor a gradient.
    """

    init: Callable[[jax.Array, Transition], Any]
    update: UpdateFn
    score: ScoreFn

    @property
    def expected_gain(self) -> ExpectedGainFn | None:
        return None

    @property
    def episodic(self) -> Episodic | None:
        return None

    def with_expected_gain(self, expected_gain: ExpectedGainFn) -> "Bonus":
        """This bonus, with an ability that agents look for in its attribute `expected_gain`.

        `expected_gain(key, state, obs, action)` is what taking `action` in `obs` is expected to
        earn, in the units and the shape of `score`. It needs no successor, so it can draw an agent
        to an action that it has never taken. For a bonus without it, the attribute is None.

        The result is still a triple. `_replace` drops the ability, which may no longer fit.
        """
        return with_abilities(self, expected_gain, self.episodic)

    def with_episodic(self, episodic: Episodic) -> "Bonus":
        """This bonus, with a factor that follows the episode so far, in its attribute `episodic`.

        An agent then pays `score` times the factor. For a bonus without one, the attribute is None.
        As with `with_expected_gain`, the result is still a triple.
        """
        return with_abilities(self, self.expected_gain, episodic)


class _AbleBonus(Bonus):
    """A subclass has room for attributes beside the tuple."""

    expected_gain: ExpectedGainFn | None = None
    episodic: Episodic | None = None


def with_abilities(
    bonus: Bonus, expected_gain: ExpectedGainFn | None, episodic: Episodic | None
) -> Bonus:
    able = _AbleBonus(*bonus)
    vars(able).update(expected_gain=expected_gain, episodic=episodic)
    return able


def checked_scores(name: str, values: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """What a user's bonus returned, if it has a value for each transition."""
    if jnp.shape(values) != shape:
        raise ValueError(f"the bonus's {name} must have shape {shape}, got {jnp.shape(values)}")
    return jnp.asarray(values, jnp.float32)
