"""VIME's Bayesian network of the dynamics: its fit, its prediction and its gain."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from vime_jax import bnn
from vime_jax.bonuses._config import VimeConfig
from vime_jax.bonuses._learning import Metrics


class Dynamics(NamedTuple):
    """`is_gaussian` says that the output is blocks as wide as the targets, the first their mean."""

    config: VimeConfig
    likelihood: bnn.Likelihood
    is_gaussian: bool

    def init(self, key: jax.Array, inputs: int, targets: int) -> bnn.Posterior:
        sizes = (inputs, *self.config.hidden_sizes, self.likelihood.outputs_per_target * targets)
        return bnn.init(key, sizes, self.config.init_sigma)

    def loss(
        self, params: bnn.Posterior, key: jax.Array, x: jax.Array, y: jax.Array, held: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        config = self.config
        loss, info = bnn.negative_elbo(
            params,
            bnn.prior(params, config.prior_sigma),
            x,
            y,
            bnn.sample_noise(key, params, 1 if config.shared_noise else len(x), config.num_samples),
            self.likelihood,
            kl_weight=1 / held if config.kl_weight is None else config.kl_weight,
        )
        return loss, {"nll": info.nll, "kl": info.kl}

    def apply_updates(self, params: Any, updates: Any) -> Any:
        return optax.apply_updates(params, updates)

    def raw_score(
        self,
        params: bnn.Posterior,
        key: jax.Array,
        x: jax.Array,
        y: jax.Array,
        attention: jax.Array | None = None,
    ) -> jax.Array:
        """The gain. Each channel's input and log-likelihood are weighted by its `attention`."""

        def log_likelihood(output: jax.Array, y: jax.Array) -> jax.Array:
            if attention is not None and self.is_gaussian:
                # The gain reads only the gradient, so it is enough to weight that.
                fixed = jax.lax.stop_gradient(output)
                weights = jnp.tile(attention, self.likelihood.outputs_per_target)
                output = fixed + weights * (output - fixed)
            return self.likelihood(output, y)

        if attention is not None:
            x = x * jnp.pad(attention, (0, x.shape[1] - len(attention)), constant_values=1)
        noise = bnn.sample_noise(key, params, len(x), self.config.num_samples)
        return bnn.information_gain(params, x, y, noise, log_likelihood, self.config.step_size)

    def predict(self, params: bnn.Posterior, x: jax.Array) -> jax.Array:
        """The mean of a Gaussian's targets, with every weight at its own mean."""
        output = self.mean_output(params, x)
        return output[:, : output.shape[1] // self.likelihood.outputs_per_target]

    def mean_output(self, params: bnn.Posterior, x: jax.Array) -> jax.Array:
        for depth, layer in enumerate(params):
            x = (jax.nn.relu(x) if depth else x) @ layer.w_mu + layer.b_mu
        return x
