"""Making one bonus of several."""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._settings import number
from vime_jax.bonuses._interface import Bonus, BonusInfo, Episodic, Transition, with_abilities

Mix = Callable[[Sequence[jax.Array]], jax.Array]


def product(*bonuses: Bonus) -> Bonus:
    """Pays the product of `bonuses`, such as an episodic one times `vime`.

    Its state is a tuple of theirs, and their metrics get the prefixes `0_`, `1_` and so on. It has
    an `expected_gain` if all of them do.
    """
    _check(bonuses)
    return _combine(bonuses, _product, lambda key, state, transition, factors: _product(factors))


def weighted_sum(*bonuses: Bonus, weights: Sequence[ArrayLike] | None = None) -> Bonus:
    """Pays the sum of `bonuses`, each times its weight, which may be a tracer. By default, 1.

    State, metrics and `expected_gain` are as for `product`. With an episodic part, a replayed
    transition keeps the share of its score that it was paid when it was fresh.
    """
    _check(bonuses)
    given = [1.0] * len(bonuses) if weights is None else weights
    if len(given) != len(bonuses):
        raise ValueError(f"there are {len(bonuses)} bonuses, and {len(given)} weights")
    checked = [jnp.float32(number("a weight", weight, at_least=0)) for weight in given]

    def total(values: Sequence[jax.Array]) -> jax.Array:
        return functools.reduce(operator.add, map(operator.mul, checked, values))

    def share_paid(key: jax.Array, state: Any, transition: Transition, factors: Any) -> jax.Array:
        one = jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], transition)
        parts = _each(key, bonuses, state)
        scores = [bonus.score(key, own, one, jnp.ones(1, bool))[0] for key, bonus, own in parts]
        paid = total([score * factor for score, factor in zip(scores, factors, strict=True)])
        return paid / jnp.where(total(scores) == 0, 1, total(scores))

    return _combine(bonuses, total, share_paid)


def _combine(bonuses: Sequence[Bonus], mix: Mix, mix_factors: Callable[..., jax.Array]) -> Bonus:
    def init(key: jax.Array, example: Transition) -> tuple[Any, ...]:
        keys = jax.random.split(key, len(bonuses))
        return tuple(bonus.init(key, example) for key, bonus in zip(keys, bonuses, strict=True))

    def update(
        key: jax.Array, state: Any, transitions: Transition, mask: jax.Array | None = None
    ) -> tuple[Any, BonusInfo]:
        parts = _each(key, bonuses, state)
        results = [bonus.update(key, own, transitions, mask) for key, bonus, own in parts]
        states, infos = zip(*results, strict=True)
        metrics = {
            f"{index}_{name}": value
            for index, info in enumerate(infos)
            for name, value in info.metrics.items()
        }
        # Hosts look for this one by name, to warn of it.
        metrics["outliers"] = jnp.max(jnp.array([i.metrics.get("outliers", 0) for i in infos]))
        return states, BonusInfo(mix([info.bonus for info in infos]), metrics)

    def score(
        key: jax.Array, state: Any, transitions: Transition, mask: jax.Array | None = None
    ) -> jax.Array:
        parts = _each(key, bonuses, state)
        return mix([bonus.score(key, own, transitions, mask) for key, bonus, own in parts])

    def expected_gain(key: jax.Array, state: Any, obs: Any, action: Any) -> jax.Array:
        parts = _each(key, bonuses, state)
        return mix([bonus.expected_gain(key, own, obs, action) for key, bonus, own in parts])

    return with_abilities(
        Bonus(init, update, score),
        expected_gain if all(bonus.expected_gain for bonus in bonuses) else None,
        _episodic(bonuses, mix_factors) if any(bonus.episodic for bonus in bonuses) else None,
    )


def _episodic(bonuses: Sequence[Bonus], mix_factors: Callable[..., jax.Array]) -> Episodic:
    lifelong = Episodic(lambda state: None, lambda *_: (None, jnp.ones((), jnp.float32)))
    parts = [bonus.episodic or lifelong for bonus in bonuses]

    def start(state: Any) -> tuple[Any, ...]:
        return tuple(part.start(own) for part, own in zip(parts, state, strict=True))

    def step(key: jax.Array, state: Any, memory: Any, transition: Transition) -> tuple[Any, Any]:
        each = _each(key, parts, state, memory)
        results = [part.step(key, own, held, transition) for key, part, own, held in each]
        memories, factors = zip(*results, strict=True)
        return memories, mix_factors(key, state, transition, factors)

    return Episodic(start, step)


def _each(key: jax.Array, parts: Sequence[Any], *owned: Sequence[Any]) -> Iterable[Any]:
    """Each part with a key of its own, and its entries of `owned`."""
    return zip(jax.random.split(key, len(parts)), parts, *owned, strict=True)


def _product(values: Sequence[jax.Array]) -> jax.Array:
    return functools.reduce(operator.mul, values)


def _check(bonuses: Sequence[Any]) -> None:
    if not bonuses or not all(isinstance(bonus, Bonus) for bonus in bonuses):
        raise TypeError(
            "give one or more bonuses, each as its own argument, as in (vj.vime(), ...)"
        )
