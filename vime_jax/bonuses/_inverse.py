"""ICM and E3B, whose features hold only what helps to guess the action between two observations."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vime_jax._networks import MLP
from vime_jax.bonuses._comparators import comparator
from vime_jax.bonuses._config import E3bConfig, EncoderConfig, IcmConfig
from vime_jax.bonuses._interface import Bonus, Episodic, Transition
from vime_jax.bonuses._learning import Metrics, Model, configure


def icm(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """The error in predicting learned features (Pathak et al. 2017, arXiv 1705.05363).

    The arguments are those of `vime`, with the `icm.*` settings.
    """
    config = configure(IcmConfig, settings, optimizer)
    model = _Forward(config, is_discrete=num_actions is not None)
    return comparator(model, config, num_actions, optimizer).as_bonus()


def e3b(
    *,
    num_actions: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    **settings: Any,
) -> Bonus:
    """Novelty within the episode: φᵀ (λ I + Σ φ φᵀ)⁻¹ φ (Henaff et al. 2022, arXiv 2210.05805).

    φ is the learned features of `next_obs`, at length 1, and the sum runs over the episode so far.
    That is the bonus's `episodic` factor. Its `score` is the same for every transition.

    The arguments are those of `vime`, with the `e3b.*` settings.
    """
    config = configure(E3bConfig, settings, optimizer)
    model = _Inverse(config, is_discrete=num_actions is not None)
    learning = comparator(model, config, num_actions, optimizer)

    def start(state: Any) -> jax.Array:
        return jnp.eye(config.embedding_size, dtype=jnp.float32) / jnp.float32(config.ridge)

    def step(
        key: jax.Array, state: Any, inverse: jax.Array, transition: Transition
    ) -> tuple[jax.Array, jax.Array]:
        _, (next_obs,) = learning.standardized(state, transition)
        features = model.encode(state.model, next_obs)
        features /= jnp.linalg.norm(features) + 1e-12
        # The Sherman–Morrison formula keeps the inverse without inverting.
        direction = jnp.matmul(inverse, features, precision="highest")
        novelty = jnp.maximum(jnp.sum(features * direction), 0)
        return inverse - jnp.outer(direction, direction) / (1 + novelty), novelty

    return learning.as_bonus().with_episodic(Episodic(start, step))


@dataclasses.dataclass(frozen=True, eq=False)
class _Inverse(Model):
    config: EncoderConfig
    is_discrete: bool

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        encoder_key, guesser_key = jax.random.split(key)
        pair = jnp.zeros(2 * self.config.embedding_size, jnp.float32)
        return {
            "encoder": self._encoder.init(encoder_key, jnp.zeros(targets, jnp.float32)),
            "guesser": MLP(self.config.hidden_sizes, inputs - targets).init(guesser_key, pair),
        }

    def loss(
        self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array, held: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        obs, action = jnp.split(x, [y.shape[1]], axis=1)
        pair = jnp.concatenate([self.encode(params, obs), self.encode(params, y)], axis=1)
        guesser = MLP(self.config.hidden_sizes, action.shape[1])
        guess = jnp.asarray(guesser.apply(params["guesser"], pair))
        if not self.is_discrete:
            return jnp.mean((guess - action) ** 2), {}
        # Standardised, a one-hot row is still largest at its action.
        taken = action.argmax(axis=1)
        return optax.softmax_cross_entropy_with_integer_labels(guess, taken).mean(), {}

    def raw_score(self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.ones(len(x), jnp.float32)

    def encode(self, params: Any, obs: jax.Array) -> jax.Array:
        return jnp.asarray(self._encoder.apply(params["encoder"], obs))

    @property
    def _encoder(self) -> MLP:
        return MLP(self.config.hidden_sizes, self.config.embedding_size, output_scale=1.0)


@dataclasses.dataclass(frozen=True, eq=False)
class _Forward(_Inverse):
    config: IcmConfig

    def init(self, key: jax.Array, inputs: int, targets: int) -> Any:
        inverse_key, forward_key = jax.random.split(key)
        row = jnp.zeros(self.config.embedding_size + inputs - targets, jnp.float32)
        predictor = self._predictor.init(forward_key, row)
        return super().init(inverse_key, inputs, targets) | {"predictor": predictor}

    def loss(
        self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array, held: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        inverse_loss, _ = super().loss(params, key, x, y, held)
        forward_loss = self.raw_score(params, key, x, y).mean()
        share = jnp.asarray(self.config.forward_weight, jnp.float32)
        return (1 - share) * inverse_loss + share * forward_loss, {"inverse_loss": inverse_loss}

    def raw_score(self, params: Any, key: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        obs, action = jnp.split(x, [y.shape[1]], axis=1)
        # Trained on this error, the encoder would make all features alike.
        before, after = jax.lax.stop_gradient((self.encode(params, obs), self.encode(params, y)))
        row = jnp.concatenate([before, action], axis=1)
        change = jnp.asarray(self._predictor.apply(params["predictor"], row))
        return jnp.mean((before + change - after) ** 2, axis=-1)

    @property
    def _predictor(self) -> MLP:
        return MLP(self.config.hidden_sizes, self.config.embedding_size)
