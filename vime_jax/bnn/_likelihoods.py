"""Likelihoods: how the network's output scores a target."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._kernels import computed_once
from vime_jax._settings import number

LogLikelihood = Callable[[jax.Array, Any], jax.Array]

_MAX_LOG_VARIANCE = 2.0


@dataclasses.dataclass(frozen=True)
class Likelihood:
    """A `log_likelihood` callable that also knows how wide an output it needs.

    Attributes:
        log_prob: Maps outputs [samples, batch, outputs_per_target * d] and targets [batch, d] to
            log-probabilities [samples, batch].
        outputs_per_target: The number of network outputs for each target feature.
        discrete: The targets are labels, so a bonus passes `next_obs` as it is.
    """

    log_prob: LogLikelihood
    outputs_per_target: int
    discrete: bool = False

    def __call__(self, output: jax.Array, y: jax.Array) -> jax.Array:
        if output.shape[-1] != self.outputs_per_target * y.shape[-1]:
            raise ValueError(
                f"this likelihood needs {self.outputs_per_target} outputs per target feature, but "
                f"y has shape {y.shape} and the network has {output.shape[-1]} outputs"
            )
        return self.log_prob(output, y)


def gaussian(
    min_log_variance: ArrayLike = -10.0, max_log_variance: ArrayLike = _MAX_LOG_VARIANCE
) -> Likelihood:
    """A Gaussian whose variance the network predicts.

    The first half of the output is the mean. The second half passes through a sigmoid to give a
    log-variance within the bounds, so it has a gradient everywhere.
    """
    low = number("min_log_variance", min_log_variance)
    number("max_log_variance - min_log_variance", max_log_variance - low, above=0)

    def log_prob(output: jax.Array, y: jax.Array) -> jax.Array:
        mean, raw = computed_once(jnp.split(output, 2, axis=-1))
        return _normal_log_prob(y - mean, bounded_log_variance(raw, low, max_log_variance))

    return Likelihood(log_prob, outputs_per_target=2)


def bounded_log_variance(raw: jax.Array, low: Any, high: Any = _MAX_LOG_VARIANCE) -> jax.Array:
    # The shift starts an untrained network at five sixths of the range: variance 1 by default.
    return low + (high - low) * jax.nn.sigmoid(raw + math.log(5))


def fixed_gaussian(sigma: ArrayLike = 1.0) -> Likelihood:
    """A Gaussian with the network's output as its mean and standard deviation `sigma`."""
    scale = number("sigma", sigma, above=0)

    def log_prob(output: jax.Array, y: jax.Array) -> jax.Array:
        return _normal_log_prob(y - output, 2 * jnp.log(scale))

    return Likelihood(log_prob, outputs_per_target=1)


def bernoulli() -> Likelihood:
    """Independent features of 0 or 1, with the network's output as their logits."""

    def log_prob(output: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.sum(y * output - jax.nn.softplus(output), axis=-1)

    return Likelihood(log_prob, outputs_per_target=1, discrete=True)


def categorical(num_classes: int | None = None) -> Likelihood:
    """A softmax over classes.

    By default the whole target is one-hot, and a target of all zeros is one more class, with
    logit 0. With `num_classes`, each feature is an integer in `range(num_classes)`.
    """

    def one_hot(output: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.sum(y * output, axis=-1) - jax.nn.softplus(jax.nn.logsumexp(output, axis=-1))

    if num_classes is None:
        return Likelihood(one_hot, outputs_per_target=1, discrete=True)
    classes = number("num_classes", num_classes, int, at_least=2)

    def integers(output: jax.Array, y: jax.Array) -> jax.Array:
        logits = output.reshape(*output.shape[:-1], y.shape[-1], classes)
        chosen = y[..., None] == jnp.arange(classes)
        return jnp.sum(jax.nn.log_softmax(logits), axis=(-2, -1), where=chosen)

    return Likelihood(integers, outputs_per_target=classes, discrete=True)


def log_probs(log_likelihood: LogLikelihood, output: jax.Array, y: Any) -> jax.Array:
    """Call any `log_likelihood`, and check that it gives one value per sample and row."""
    values = log_likelihood(output, y)
    if jnp.shape(values) != output.shape[:2]:
        raise ValueError(
            f"log_likelihood must return shape [samples, batch] = {output.shape[:2]}, "
            f"got {jnp.shape(values)}"
        )
    return values


def check_targets(x: jax.Array, y: Any) -> None:
    """Raise a `ValueError` unless `y` has one row for each row of `x`."""
    for leaf in jax.tree.leaves(y):
        if jnp.shape(leaf)[:1] != x.shape[:1]:
            raise ValueError(
                f"y must have one row per row of x ({x.shape[0]}), got shape {jnp.shape(leaf)}"
            )


def _normal_log_prob(error: jax.Array, log_variance: jax.Array) -> jax.Array:
    terms = error**2 * jnp.exp(-log_variance) + log_variance + math.log(2 * math.pi)
    return -0.5 * jnp.sum(terms, axis=-1)
