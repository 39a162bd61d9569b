"""What agents count on in a `Bonus`, as a test that anyone can run on theirs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vime_jax._arrays import select, take
from vime_jax._errors import describe
from vime_jax.bonuses._episodes import start_episodes, step_episodes
from vime_jax.bonuses._interface import Bonus, Transition

_FEWEST_ROWS, _UPDATES = 4, 3


def check(bonus: Bonus, transitions: Transition) -> None:
    """Raise an `AssertionError` that lists each promise of the interface that `bonus` breaks.

    It checks types, shapes, masks and purity under `jax.jit`, and any optional ability. Whether the
    bonus helps to explore is for an experiment to say.

    Args:
        bonus: Your own.
        transitions: Four or more finite ones of the kind that it is meant for, along one axis.
    """
    transitions = jax.tree.map(jnp.asarray, Transition(*transitions))
    rows = {leaf.shape[:1] for leaf in jax.tree.leaves(transitions)}
    if len(rows) > 1 or rows.pop() < (_FEWEST_ROWS,):
        raise ValueError(f"check needs {_FEWEST_ROWS} or more transitions along one first axis")
    trial = _Trial(bonus, transitions)
    # The other promises mean nothing until these hold.
    _require({"init and update run under jax.jit, and the state keeps its types": trial.trains})
    _require(
        {
            "score has the transitions' leading shape, with any number of axes": trial.has_shape,
            "scores are finite floats": trial.is_finite,
            "info.bonus is the score before learning": trial.pays_before_learning,
            "info.metrics holds scalars": trial.has_scalar_metrics,
            "a transition's score does not depend on the others in its batch": trial.scores_alone,
            "score carries no gradient": trial.has_no_gradient,
            "a masked row scores 0": trial.masks_scores,
            "a masked row leaves no trace in the state, even if it holds NaN": trial.masks_updates,
            "init and update can be vmapped over runs": trial.vmaps,
            "expected_gain is finite and shaped like score": trial.anticipates,
            "episodic gives each environment a finite factor": trial.follows_episodes,
        }
    )


def _require(promises: dict[str, Callable[[], Any]]) -> None:
    broken = []
    for promise, holds in promises.items():
        try:
            if not holds():
                broken.append(promise)
        except Exception as error:
            broken.append(f"{promise} ({describe(error)})")
    if broken:
        raise AssertionError("\n- ".join(["the bonus breaks these promises:", *broken]))


class _Trial:
    def __init__(self, bonus: Bonus, batch: Transition) -> None:
        self.bonus, self.batch, self.key = bonus, batch, jax.random.key(0)
        self.init, self.update = jax.jit(bonus.init), jax.jit(bonus.update)
        self.score = jax.jit(bonus.score)
        self.rows = len(jax.tree.leaves(batch)[0])
        self.everything, self.kept = jnp.ones(self.rows, bool), jnp.arange(self.rows) % 2 == 0

    def trains(self) -> bool:
        self.state = fresh = self.init(self.key, take(self.batch, 0))
        for key in jax.random.split(self.key, _UPDATES):
            self.state, _ = self.update(key, self.state, self.batch, self.everything)
        self.scores = self.score(self.key, self.state, self.batch, self.everything)
        self.info = self.update(self.key, self.state, self.batch, self.everything)[1]
        return _types(self.state) == _types(fresh)

    def has_shape(self) -> bool:
        grid = take(self.batch, np.arange(6).reshape(2, 3) % self.rows)
        shape = jax.eval_shape(self.score, self.key, self.state, grid).shape
        return shape == (2, 3) and self.scores.shape == (self.rows,)

    def is_finite(self) -> bool:
        return jnp.issubdtype(self.scores.dtype, jnp.floating) and np.isfinite(self.scores).all()

    def pays_before_learning(self) -> bool:
        return _is_close(self.info.bonus, self.scores)

    def has_scalar_metrics(self) -> bool:
        return all(jnp.shape(value) == () for value in self.info.metrics.values())

    def scores_alone(self) -> bool:
        copies = take(self.batch, np.zeros(self.rows, int))
        scores = self.score(self.key, self.state, copies, self.everything)
        return _is_close(scores[0], self.scores[0])

    def has_no_gradient(self) -> bool:
        def total(batch: Transition) -> jax.Array:
            return self.score(self.key, self.state, batch, self.everything).sum(dtype=jnp.float32)

        gradients = jax.tree.leaves(jax.grad(total, allow_int=True)(self.batch))
        return not any(leaf.any() for leaf in gradients if leaf.dtype != jax.dtypes.float0)

    def masks_scores(self) -> bool:
        arguments = self.key, self.state, self._with_junk(), self.kept
        paid = self.score(*arguments), self.update(*arguments)[1].bonus
        return all(np.all(scores[~self.kept] == 0) for scores in paid)

    def masks_updates(self) -> bool:
        clean, spoiled = (
            self.update(self.key, self.state, batch, self.kept)[0]
            for batch in (self.batch, self._with_junk())
        )
        return all(jax.tree.leaves(jax.tree.map(jnp.array_equal, clean, spoiled)))

    def vmaps(self) -> bool:
        def run(key: jax.Array) -> jax.Array:
            state = self.init(key, take(self.batch, 0))
            return self.update(key, state, self.batch, self.everything)[1].bonus

        return jax.eval_shape(jax.vmap(run), jax.random.split(self.key)).shape == (2, self.rows)

    def anticipates(self) -> bool:
        if (expected_gain := self.bonus.expected_gain) is None:
            return True
        gain = jax.jit(expected_gain)(self.key, self.state, self.batch.obs, self.batch.action)
        return gain.shape == (self.rows,) and bool(np.isfinite(gain).all())

    def follows_episodes(self) -> bool:
        def step(key: jax.Array, state: Any) -> jax.Array:
            memory = start_episodes(self.bonus, state, self.rows)
            return step_episodes(self.bonus, key, state, memory, self.batch, ended=self.kept)[1]

        return bool(np.isfinite(jax.jit(step)(self.key, self.state)).all())

    def _with_junk(self) -> Transition:
        def spoil(leaf: jax.Array) -> jax.Array:
            is_float = jnp.issubdtype(leaf.dtype, jnp.floating)
            return jnp.full_like(leaf, jnp.nan) if is_float else jnp.roll(leaf, 1, axis=0)

        return select(self.kept, self.batch, jax.tree.map(spoil, self.batch))


def _types(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]


def _is_close(one: jax.Array, other: jax.Array) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-3, atol=1e-6)
