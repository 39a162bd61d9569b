"""What VIME's network expects to happen next, in the task's own units."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax import bnn
from vime_jax._arrays import select
from vime_jax._settings import number
from vime_jax.bnn._likelihoods import bounded_log_variance
from vime_jax.bonuses._config import VimeConfig
from vime_jax.bonuses._encoder import Encoder
from vime_jax.bonuses._interface import Bonus, Transition
from vime_jax.bonuses._learning import LEARNING, Learning
from vime_jax.bonuses._state import State

_CALIBRATION_ROWS, _CALIBRATION_SAMPLES = 2048, 8


class Prediction(NamedTuple):
    """Three arrays, or pytrees, shaped like the observations. The two variances add.

    Attributes:
        mean: The expected next observation.
        model_variance: How unsure the model is of that mean. More data shrink it.
        noise_variance: How far the world scatters around the mean, whatever the data.
    """

    mean: Any
    model_variance: Any
    noise_variance: Any


def predict(
    key: jax.Array, bonus: Bonus, state: Any, obs: Any, action: Any, *, samples: int = 32
) -> Prediction:
    """The next observation after `action` in `obs`, which may share any leading axes.

    The likelihood has a floor, so by itself it overstates both variances in a precise world. They
    are therefore scaled, for each feature, until their sum matches the errors on the pool.

    Args:
        key: For the draws from the belief.
        bonus: A `vime()` with a Gaussian likelihood, on observations that it does not encode.
        state: Its state.
        obs: Observations, in the task's units.
        action: As the environment takes it. A row that is not finite gives NaN.
        samples: Draws from the belief. With 0 every weight is at its mean, which is much faster,
            and the model's variance is 0.
    """
    samples, learning = number("samples", samples, int, at_least=0), _learning_of(bonus, state)
    if samples == 1:
        raise ValueError("one draw has no variance; samples must be 0, or at least 2")
    rows = learning.rows(state, Transition(obs, action, obs), None)
    x, _ = learning.standardize(state, rows.inputs, rows.targets)
    mean, model_variance, noise_variance = _moments(key, learning, state, x, samples)
    scale = _calibration(learning, state)
    if learning.config.standardize:
        moments = state.target_moments
        mean = moments.mean + moments.std * mean
        scale *= moments.std**2
    if learning.predict_change:
        mean += rows.obs

    def shaped(columns: jax.Array) -> Any:
        if not jax.debug_nans.value:
            columns = select(rows.valid, columns, jnp.full_like(columns, jnp.nan))
        likes, structure = jax.tree.flatten(state.template.obs)
        parts = jax.lax.split(columns, [math.prod(like.shape) for like in likes], axis=1)
        shapes = (rows.batch_shape + like.shape for like in likes)
        return jax.tree.unflatten(structure, map(jnp.reshape, parts, shapes))

    return Prediction(shaped(mean), shaped(scale * model_variance), shaped(scale * noise_variance))


def _learning_of(bonus: Bonus, state: Any) -> Learning:
    learning = getattr(getattr(bonus, "update", None), LEARNING, None)
    if learning is None or not isinstance(learning.config, VimeConfig):
        raise ValueError("predict needs a vime() by itself, since only that has a Bayesian model")
    if not learning.model.is_gaussian:
        raise ValueError("predict needs the likelihood gaussian or fixed-gaussian")
    if isinstance(state.template, Encoder):
        raise ValueError(
            "this model predicts an encoding of the observations; train it with encoding_size=0"
        )
    if shape := jnp.shape(state.pool.size):
        raise ValueError(f"state holds runs of shape {shape}; wrap this call in jax.vmap")
    return learning


def _moments(
    key: jax.Array, learning: Any, state: State, x: jax.Array, samples: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The mean and the two variances, in the model's own units."""
    config = learning.config
    if samples:
        outputs = bnn.forward(state.model, x, bnn.sample_noise(key, state.model, len(x), samples))
    else:
        outputs = learning.model.mean_output(state.model, x)[None]
    means, raw = jnp.split(outputs, [len(state.target_moments.mean)], axis=-1)
    if config.likelihood == "gaussian":
        noise = jnp.exp(bounded_log_variance(raw, config.min_log_variance)).mean(axis=0)
    else:
        noise = jnp.full_like(means[0], config.likelihood_sigma**2)
    return means.mean(axis=0), means.var(axis=0, ddof=min(samples, 1)), noise


def _calibration(learning: Any, state: State) -> jax.Array:
    """For each feature, the pool's squared errors over the variance that the model expects."""
    key = jax.random.key(0)
    x, y = learning.standardize(state, *learning.sample(key, state, _CALIBRATION_ROWS))
    _, model, noise = _moments(key, learning, state, x, _CALIBRATION_SAMPLES)
    errors = y - learning.model.predict(state.model, x)
    return jnp.where(state.pool.size > 0, jnp.mean(errors**2 / (model + noise), axis=0), 1)
