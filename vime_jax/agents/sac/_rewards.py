"""The reward that each learner is trained on."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._moments import Moments
from vime_jax.agents.sac._config import Config

# Normalised rewards have this root mean square, which puts values near 3 at γ = 0.99.
_UNIT = 0.03
_EXPLORER_ETA, _ONE_POLICY_ETA = 10.0, 0.1


def root_mean_square(moments: Moments) -> jax.Array:
    return jnp.sqrt(moments.variance + moments.mean**2)[0]


def learner_rewards(
    config: Config, moments: Moments, reward: jax.Array, bonus: jax.Array | None
) -> jax.Array:
    """The evaluated policy's reward, then the explorer's if there is one: [learners, batch, n].

    Each is r + w · bonus. Normalised, it is divided by sqrt(rms(r)² + w²), its own typical size.
    """
    rms = root_mean_square(moments)
    rms = jnp.where((rms > 0) & config.normalize_rewards, rms, 1)

    def mixed(weight: ArrayLike) -> jax.Array:
        weight = jnp.asarray(weight, jnp.float32)
        total = reward if bonus is None else reward + weight * bonus
        return _UNIT * total / jnp.hypot(rms, weight) if config.normalize_rewards else total

    if bonus is None:
        return mixed(0.0)[None]
    if not config.explorer:
        return mixed(_ONE_POLICY_ETA if config.eta is None else config.eta)[None]
    eta = _EXPLORER_ETA if config.eta is None else config.eta
    return jnp.stack([mixed(0.0), mixed(eta * rms)])
