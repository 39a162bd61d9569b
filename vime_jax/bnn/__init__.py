"""A Bayesian MLP and an exact linear belief, as pure functions. Noise is always an argument."""

from vime_jax.bnn._divergence import fisher, kl
from vime_jax.bnn._elbo import ElboInfo, elbo_step, negative_elbo
from vime_jax.bnn._gain import information_gain
from vime_jax.bnn._likelihoods import Likelihood, bernoulli, categorical, fixed_gaussian, gaussian
from vime_jax.bnn._linear import LinearBelief, expected_gain, linear_prior, linear_update
from vime_jax.bnn._network import Layer, Posterior, forward, init, prior, sample_noise
from vime_jax.bnn._newton import newton_kl, newton_step

__all__ = [
    "ElboInfo",
    "Layer",
    "Likelihood",
    "LinearBelief",
    "Posterior",
    "bernoulli",
    "categorical",
    "elbo_step",
    "expected_gain",
    "fisher",
    "fixed_gaussian",
    "forward",
    "gaussian",
    "information_gain",
    "init",
    "kl",
    "linear_prior",
    "linear_update",
    "negative_elbo",
    "newton_kl",
    "newton_step",
    "prior",
    "sample_noise",
]
