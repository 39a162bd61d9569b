"""The belief over an MLP's weights, and its forward pass by local reparameterization."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from vime_jax._kernels import matmul
from vime_jax._random import light_key, normal
from vime_jax._settings import number


class Layer(NamedTuple):
    """Independent Gaussians over a dense layer's weights [in, out] and biases [out].

    Each has mean `mu` and standard deviation `softplus(rho)`.
    """

    w_mu: jax.Array
    w_rho: jax.Array
    b_mu: jax.Array
    b_rho: jax.Array


Posterior = tuple[Layer, ...]
Noise = Sequence[jax.Array]
Activation = Callable[[jax.Array], jax.Array]


def init(key: jax.Array, sizes: Sequence[int], sigma: ArrayLike = 0.05) -> Posterior:
    """A float32 belief over an MLP with `sizes = (inputs, *hidden, outputs)`.

    Weight means are drawn from N(0, 1 / fan-in), and every standard deviation is `sigma`.
    """
    if len(sizes) < 2 or min(sizes) < 1:
        raise ValueError(f"sizes must be two or more positive widths, got {tuple(sizes)}")
    rho = _inverse_softplus(sigma)
    return tuple(
        Layer(
            w_mu=jax.random.normal(layer_key, (fan_in, fan_out), jnp.float32) * fan_in**-0.5,
            w_rho=jnp.full((fan_in, fan_out), rho, jnp.float32),
            b_mu=jnp.zeros(fan_out, jnp.float32),
            b_rho=jnp.full(fan_out, rho, jnp.float32),
        )
        for layer_key, (fan_in, fan_out) in zip(
            jax.random.split(key, len(sizes) - 1), itertools.pairwise(sizes), strict=True
        )
    )


def prior(like: Posterior, sigma: ArrayLike = 0.5) -> Posterior:
    """N(0, `sigma`²) on every weight and bias of a network shaped like `like`."""
    rho = _inverse_softplus(sigma)
    return tuple(
        Layer(
            jnp.zeros_like(layer.w_mu),
            jnp.full_like(layer.w_rho, rho),
            jnp.zeros_like(layer.b_mu),
            jnp.full_like(layer.b_rho, rho),
        )
        for layer in like
    )


def sample_noise(
    key: jax.Array, posterior: Posterior, batch_size: int, num_samples: int = 1
) -> tuple[jax.Array, ...]:
    """Standard normal noise, per layer [num_samples, batch_size, out].

    With `batch_size=1` the noise is shared by a batch of any size.
    """
    keys = jax.random.split(light_key(key), len(posterior))
    return tuple(
        normal(key, (num_samples, batch_size, *layer.b_mu.shape)).astype(layer.b_mu.dtype)
        for key, layer in zip(keys, posterior, strict=True)
    )


def forward(
    posterior: Posterior, x: jax.Array, noise: Noise, *, activation: Activation = jax.nn.relu
) -> jax.Array:
    """Sample the network's output, by sampling pre-activations instead of weights.

        out = x μ_W + μ_b + sqrt(x² σ_W² + σ_b²) ζ

    Args:
        posterior: The belief.
        x: Inputs, [batch, in].
        noise: ζ for each layer, [samples, batch, out], or [samples, 1, out] to share it.
        activation: An elementwise function, applied between layers.

    Returns:
        Outputs, [samples, batch, out].
    """
    check_shapes(posterior, x, noise)
    hidden = as_input(posterior, x)
    for depth, (layer, zeta) in enumerate(zip(posterior, noise, strict=True)):
        hidden = activation(hidden) if depth else hidden
        mean, variance = pre_activation(layer, *variances(layer), hidden)
        hidden = mean + jnp.sqrt(variance) * zeta
    return hidden


def as_input(posterior: Posterior, x: jax.Array) -> jax.Array:
    """`x` as floats, since powers of small integer types overflow."""
    return jnp.asarray(x, jnp.result_type(x, posterior[0].w_mu))


def variances(layer: Layer) -> tuple[jax.Array, jax.Array]:
    """σ_W² and σ_b²."""
    return jax.nn.softplus(layer.w_rho) ** 2, jax.nn.softplus(layer.b_rho) ** 2


def pre_activation(
    layer: Layer, w_var: jax.Array, b_var: jax.Array, x: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The mean γ and the variance δ of a layer's output. δ is positive even if σ underflows."""
    floor = b_var + jnp.finfo(b_var.dtype).tiny
    return matmul(x, layer.w_mu) + layer.b_mu, matmul(x**2, w_var) + floor


def check_shapes(posterior: Posterior, x: jax.Array, noise: Noise) -> None:
    """Raise a `ValueError` that names the first array that does not fit the network."""
    if not posterior or isinstance(posterior, Layer):
        raise ValueError("posterior must be a tuple of one or more Layers")
    width = posterior[0].w_mu.shape[0]
    if jnp.ndim(x) != 2 or x.shape[1] != width:
        raise ValueError(f"x must have shape [batch, {width}], got {jnp.shape(x)}")
    if len(noise) != len(posterior):
        raise ValueError(
            f"noise must hold one array per layer ({len(posterior)}), got {len(noise)}"
        )
    for depth, (layer, zeta) in enumerate(zip(posterior, noise, strict=True)):
        out = layer.w_mu.shape[-1]
        shapes = [jnp.shape(leaf) for leaf in layer]
        if shapes != [(width, out), (width, out), (out,), (out,)]:
            raise ValueError(
                f"layer {depth} must have weights of shape [{width}, {out}] and biases of shape "
                f"[{out}], got {shapes}"
            )
        samples = jnp.shape(noise[0])[:1]
        if jnp.shape(zeta) not in ((*samples, x.shape[0], out), (*samples, 1, out)):
            raise ValueError(
                f"noise[{depth}] must have shape [samples, {x.shape[0]} or 1, {out}], with the "
                f"same samples in every layer, got {jnp.shape(zeta)}"
            )
        width = out


def _inverse_softplus(sigma: ArrayLike) -> jax.Array:
    checked = number("sigma", sigma, above=0)
    return checked + jnp.log(-jnp.expm1(-checked))
