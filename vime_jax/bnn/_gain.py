"""The information gain of every row of a batch, from one batched backward pass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._kernels import computed_once, matmul
from vime_jax.bnn._chunks import chunk_rows, map_chunks
from vime_jax.bnn._likelihoods import LogLikelihood, check_targets, log_probs
from vime_jax.bnn._network import (
    Activation,
    Noise,
    Posterior,
    as_input,
    check_shapes,
    pre_activation,
    variances,
)


def information_gain(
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
    """How far each row alone would move the belief: ½ λ² gᵀ H⁻¹ g.

    g is the gradient of the row's negative log-likelihood, averaged over the noise samples, and H
    is `fisher(posterior)`. The closed form is derived in docs/method.md.

    Args:
        posterior: The belief.
        x: Inputs, [batch, in].
        y: Targets: an array or a pytree of arrays, [batch, ...].
        noise: For each layer, [samples, batch or 1, out].
        log_likelihood: Maps outputs [samples, rows, out] and the same rows of `y` to
            [samples, rows]. It may get part of the batch, so put all per-row data in `y`.
        step_size: λ, the length of the Newton step.
        activation: An elementwise function, applied between layers.
        chunk_size: Rows to process at a time. By default, as many as fit a fixed memory budget.

    Returns:
        The gain in nats, [batch].
    """
    check_shapes(posterior, x, noise)
    check_targets(x, y)
    layer_variances = [variances(layer) for layer in posterior]

    def per_row(x: jax.Array, y: Any, noise: Noise) -> jax.Array:
        return _fisher_norm(posterior, layer_variances, x, y, noise, log_likelihood, activation)

    rows = chunk_rows(chunk_size, sum(zeta.shape[0] * zeta.shape[2] for zeta in noise))
    return 0.5 * map_chunks(per_row, as_input(posterior, x), y, noise, rows) * step_size**2


def _fisher_norm(
    posterior: Posterior,
    layer_variances: list[tuple[jax.Array, jax.Array]],
    x: jax.Array,
    y: Any,
    noise: Noise,
    log_likelihood: LogLikelihood,
    activation: Activation,
) -> jax.Array:
    """gᵀ H⁻¹ g for each row. The backward pass is written out, since its terms are the gain's."""
    tape: list[tuple[Any, ...]] = []
    hidden = x[None]
    for layer, (w_var, b_var), zeta in zip(posterior, layer_variances, noise, strict=True):
        pull_back = None
        if tape:
            hidden, pull_back = jax.vjp(activation, hidden)
        mean, delta = pre_activation(layer, w_var, b_var, hidden)
        zeta_over_std = zeta * jax.lax.rsqrt(delta)
        tape.append((layer.w_mu, w_var, b_var, hidden, delta, zeta_over_std, pull_back))
        hidden = mean + delta * zeta_over_std

    u = jax.grad(lambda output: -log_probs(log_likelihood, output, y).mean(axis=0).sum())(hidden)

    u, total = computed_once(u), jnp.zeros(len(x), u.dtype)
    for w_mu, w_var, b_var, inputs, delta, zeta_over_std, pull_back in reversed(tape):
        k = u * zeta_over_std
        if len(inputs) == 1:
            # Every sample saw the same input, so the sum over pairs of samples factorises.
            kappa = matmul(inputs[0] ** 4, w_var**2) + b_var**2
            terms = u.sum(0) ** 2 * delta[0] + 0.5 * k.sum(0) ** 2 * kappa
            # As a product, the row sum compiles to a faster and leaner kernel than `sum`.
            total += jnp.dot(terms, jnp.ones_like(b_var), precision="highest")
        else:
            total += _sum_over_pairs(inputs, u, w_var, b_var)
            total += 0.5 * _sum_over_pairs(inputs**2, k, w_var**2, b_var**2)
        if pull_back is not None:
            (u,) = pull_back(matmul(u, w_mu.T) + inputs * matmul(k, w_var.T))
    return jnp.maximum(total, 0)


def _sum_over_pairs(x: jax.Array, u: jax.Array, w: jax.Array, b: jax.Array) -> jax.Array:
    """Σ_{s,t} Σ_j u_sj u_tj ((x_s x_t) w + b)_j for each row, in memory linear in the samples."""
    samples = len(x)
    fan_in, fan_out = w.shape
    bias_term = jnp.sum(u.sum(0) ** 2 * b, axis=-1)
    if samples * (fan_in + fan_out) >= fan_in * fan_out:
        # Contracting the samples first is linear in their number, and with this many the result
        # is smaller than x and u themselves.
        return bias_term + jnp.sum(jnp.einsum("sbi,sbj->bij", x, u) ** 2 * w, axis=(1, 2))

    def at_offset(offset: jax.Array) -> jax.Array:
        x_pairs, u_pairs = (a * jnp.roll(a, offset, axis=0) for a in (x, u))
        # Offsets d and samples − d give the same pairs.
        repeats = jnp.where((offset == 0) | (2 * offset == samples), 1, 2)
        return repeats * jnp.sum(u_pairs * (x_pairs @ w), axis=(0, 2))

    return bias_term + jax.lax.map(at_offset, jnp.arange(samples // 2 + 1)).sum(axis=0)
