"""VIME's Newton step, taken literally: the slow reference for the closed-form gain."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax.bnn._chunks import chunk_rows, map_chunks
from vime_jax.bnn._divergence import fisher, kl_of_step
from vime_jax.bnn._elbo import expected_nll
from vime_jax.bnn._likelihoods import LogLikelihood, check_targets
from vime_jax.bnn._network import Activation, Noise, Posterior, check_shapes


def newton_step(
    posterior: Posterior,
    x: jax.Array,
    y: Any,
    noise: Noise,
    log_likelihood: LogLikelihood,
    step_size: ArrayLike = 0.01,
    *,
    activation: Activation = jax.nn.relu,
) -> Posterior:
    """The belief φ − λ H⁻¹ g after seeing all the rows of `x` and `y` together.

    g is the gradient of their summed negative log-likelihood, and H is `fisher(posterior)`. With
    a batch of one, this is the step that `information_gain` measures.
    """
    step = _step(posterior, x, y, noise, log_likelihood, step_size, activation)
    return jax.tree.map(jnp.add, tuple(posterior), step)


def newton_kl(
    posterior: Posterior,
    x: jax.Array,
    y: Any,
    noise: Noise,
    log_likelihood: LogLikelihood,
    step_size: ArrayLike = 0.01,
    *,
    activation: Activation = jax.nn.relu,
    chunk_size: int | None = None,
) -> jax.Array:
    """The exact KL[φ' ‖ φ] of each row's own Newton step: [batch].

    Takes the arguments of `information_gain`, which is its second-order Taylor expansion in λ.
    """
    check_shapes(posterior, x, noise)
    check_targets(x, y)

    def one_row(x: jax.Array, y: Any, noise: Noise) -> jax.Array:
        x, y = jax.tree.map(lambda leaf: leaf[None], (x, y))
        noise = [zeta.reshape(len(zeta), 1, -1) for zeta in noise]
        step = _step(posterior, x, y, noise, log_likelihood, step_size, activation)
        return kl_of_step(posterior, step)

    def per_row(x: jax.Array, y: Any, noise: Noise) -> jax.Array:
        noise_axes = [None if zeta.shape[1] == 1 else 1 for zeta in noise]
        return jax.vmap(one_row, (0, 0, noise_axes))(x, y, list(noise))

    values_per_row = sum(leaf.size for leaf in jax.tree.leaves(posterior))
    values_per_row += sum(zeta.shape[0] * zeta.shape[2] for zeta in noise)
    return map_chunks(per_row, x, y, noise, chunk_rows(chunk_size, values_per_row))


def _step(
    posterior: Posterior,
    x: jax.Array,
    y: Any,
    noise: Noise,
    log_likelihood: LogLikelihood,
    step_size: ArrayLike,
    activation: Activation,
) -> Posterior:
    def loss(belief: Posterior) -> jax.Array:
        return expected_nll(belief, x, y, noise, log_likelihood, activation).sum()

    grads = jax.grad(loss)(tuple(posterior))
    return jax.tree.map(lambda g, h: -(step_size * g / h), grads, fisher(posterior))
