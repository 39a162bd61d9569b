"""Other bonuses to compare VIME with. They get its pool, standardisation and scale."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vime_jax._networks import MLP, ensemble
from vime_jax.bonuses._config import (
    ComparatorConfig,
    DisagreementConfig,
    PredictionErrorConfig,
    RndConfig,
)
from vime_jax.bonuses._interface import Bonus
from vime_jax.bonuses._learning import Learning, Metrics, Model, configure
from vime_jax.bonuses._slow import SlowLearning


def learned(
    model: Model,
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """A bonus from a `Model`, with all that ours have around theirs.

    That is a pool of transitions, standardisation, the fitting, a running scale, and the handling
    of masks, pytrees, outliers and NaN.

    Args:
        model: What is fitted, and gives raw scores.
        num_actions: As for `vime`.
        optimizer: As for `vime`.
        **settings: The `prediction_error.*` settings, but for `hidden_sizes`.
    """
    if not all(hasattr(model, name) for name in ("init", "raw_score", "loss", "apply_updates")):
        raise TypeError("model must be an instance of a subclass of bonuses.Model")
    if "hidden_sizes" in settings:
        raise ValueError("hidden_sizes has no effect here, since the model builds its own network")
    config = configure(PredictionErrorConfig, settings, optimizer)
    return comparator(model, config, num_actions, optimizer, config.predict_change).as_bonus()


def prediction_error(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """The squared error of a deterministic model of the dynamics: the VIME paper's L2 baseline.

    The arguments are those of `vime`, with the `prediction_error.*` settings.
    """
    config = configure(PredictionErrorConfig, settings, optimizer)
    learning = comparator(_Predictor(config), config, num_actions, optimizer, config.predict_change)
    return learning.as_bonus()


def disagreement(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """The variance of an ensemble's predictions (Pathak et al. 2019, arXiv 1906.04161).

    The arguments are those of `vime`, with the `disagreement.*` settings.
    """
    config = configure(DisagreementConfig, settings, optimizer)
    learning = comparator(_Ensemble(config), config, num_actions, optimizer, config.predict_change)
    return learning.as_bonus()


def rnd(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """The error in imitating a random network of `next_obs` (Burda et al. 2018, arXiv 1810.12894).

    The arguments are those of `vime`, with the `rnd.*` settings.
    """
    config = configure(RndConfig, settings, optimizer)
    return comparator(Distillation(config), config, num_actions, optimizer).as_bonus()


def comparator(
    model: Model,
    config: ComparatorConfig,
    num_actions: int | None,
    optimizer: optax.GradientTransformation | None,
    predict_change: bool = False,
) -> Learning:
    kind = SlowLearning if config.slow_features else Learning
    return kind.build(model, config, num_actions, optimizer, predict_change=predict_change)


@dataclasses.dataclass(frozen=True, eq=False)
class _Predictor(Model):
    config: PredictionErrorConfig

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        return MLP(self.config.hidden_sizes, targets).init(key, jnp.zeros(inputs, jnp.float32))

    def raw_score(self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        prediction = MLP(self.config.hidden_sizes, y.shape[1]).apply(params, x)
        return jnp.mean((y - jnp.asarray(prediction)) ** 2, axis=-1)


@dataclasses.dataclass(frozen=True, eq=False)
class _Ensemble(Model):
    config: DisagreementConfig

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        return self._network(targets).init(key, jnp.zeros(inputs, jnp.float32))

    def loss(
        self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array, held: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        errors = jnp.mean((self._predict(params, x, y) - y) ** 2, axis=-1)
        # The Bayesian bootstrap: each member weighs the batch in its own way.
        return jnp.mean(errors * jax.random.exponential(key, errors.shape, errors.dtype)), {}

    def raw_score(self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return self._predict(params, x, y).var(axis=0).mean(axis=-1)

    def _predict(self, params: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.asarray(self._network(y.shape[1]).apply(params, x))

    def _network(self, targets: int) -> MLP:
        return ensemble(self.config.members)(self.config.hidden_sizes, targets, output_scale=1.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Distillation(Model):
    config: RndConfig

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        student_key, teacher_key = jax.random.split(key)
        y = jnp.zeros(targets, jnp.float32)
        return self._network.init(student_key, y), self._network.init(teacher_key, y)

    def apply_updates(self, params: Any, updates: Any) -> Any:
        student, teacher = params
        return optax.apply_updates(student, updates[0]), teacher

    def raw_score(self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        student, teacher = (jnp.asarray(self._network.apply(each, y)) for each in params)
        return jnp.mean((student - jax.lax.stop_gradient(teacher)) ** 2, axis=-1)

    @property
    def _network(self) -> MLP:
        return MLP(self.config.hidden_sizes, self.config.embedding_size, output_scale=1.0)
