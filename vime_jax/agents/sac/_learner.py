"""One SAC learner: its losses and its gradient update."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from vime_jax._arrays import masked_mean
from vime_jax._networks import ensemble
from vime_jax._settings import number
from vime_jax.agents._actions import Actions, Continuous, Critics
from vime_jax.agents._networks import NetworkFactory, Ours, Own, network
from vime_jax.agents._view import Features, masked, share_of_entropy
from vime_jax.agents.sac._config import Config

# While no reward has been seen, nothing stops α from falling. The floor keeps it within reach.
_MIN_LOG_TEMPERATURE = -12.0
# What `Learner.loss` reports.
DIAGNOSTICS = ("critic_loss", "actor_loss", "q", "entropy", "temperature")


class Params(NamedTuple):
    actor: Any
    critics: Any
    log_temperature: jax.Array


class LearnerState(NamedTuple):
    params: Params
    target_critics: Any
    average_actor: Any
    opt_state: optax.OptState


class Batch(NamedTuple):
    """Replayed windows, with observations as features. `discount` weighs the successor's value.

    Where `is_soft_q`, the policy is not the actor but the softmax of the critics, to which
    `next_optimism` adds what each discrete action is expected to earn in the successor.
    """

    features: Features
    action: jax.Array
    reward: jax.Array
    next_features: Features
    discount: jax.Array
    valid: jax.Array
    is_soft_q: jax.Array | None = None
    next_optimism: jax.Array | None = None


class Learner:
    def __init__(
        self,
        config: Config,
        actions: Actions,
        actor: NetworkFactory | None = None,
        critic: NetworkFactory | None = None,
    ) -> None:
        self.config = config
        self.actions = actions
        sizes, options = config.hidden_sizes, {"in_columns": True, "bfloat16": config.bfloat16}
        self.actor = network(actor, sizes, actions.actor_outputs, **options)
        self.exported_actor = network(actor, sizes, actions.actor_outputs)

        def twins(shared_input: bool) -> Any:
            kind = ensemble(2, Ours if critic is None else Own, shared_input=shared_input)
            if critic is None:
                return kind(sizes, actions.critic_outputs, **options)
            return kind(critic, actions.critic_outputs)

        # The same weights, for one input or for an input each.
        self.critics, self._critics_apart = twins(True), twins(False)
        self.optimizer = optax.flatten(optax.adam(config.learning_rate))
        self.target_entropy = actions.target_entropy
        if config.target_entropy is not None:
            # α would grow without bound in pursuit of an entropy that no policy has.
            self.target_entropy = number(
                "target_entropy", config.target_entropy, below=round(actions.max_entropy, 3)
            )

    def init(self, key: jax.Array, features: Features) -> LearnerState:
        actor_key, critic_key = jax.random.split(key)
        critic_input = self.actions.critic_input(features, self.actions.zero())
        params = Params(
            actor=self.actor.init(actor_key, features),
            critics=self.critics.init(critic_key, critic_input),
            log_temperature=jnp.log(jnp.asarray(self.config.temperature, jnp.float32) + 1e-30),
        )
        # Copies, since a buffer that appears twice in the state could not be donated.
        target_critics, average_actor = jax.tree.map(jnp.copy, (params.critics, params.actor))
        return LearnerState(params, target_critics, average_actor, self.optimizer.init(params))

    def policy_output(
        self, params: Params, x: Features, is_soft_q: jax.Array | None, optimism: jax.Array | None
    ) -> jax.Array:
        """The actor's output, or where `is_soft_q` the logits (Q + `optimism`) / α."""
        output = jnp.asarray(self.actor.apply(params.actor, x))
        if is_soft_q is None:
            return masked(output, x)
        frozen = jax.lax.stop_gradient(params)
        q = masked(self._combine(self._bind(frozen.critics, optimism)(x)), x)
        # Only the differences matter, and at a low temperature the rest would overflow.
        logits = (q - q.max(axis=-1, keepdims=True)) / jnp.exp(frozen.log_temperature)
        return masked(jnp.where(is_soft_q, logits, output), x)

    def loss(
        self, params: Params, target_critics: Any, keys: jax.Array, batch: Batch
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The sum of three losses, each of which reaches only its own parameters.

        With H the policy's entropy, and Q the twins combined by `config.twin_reduction`:

            critics:      Σ_i ½ (Q_i(s, a) − reward − discount · (E Q̄(s', a') + α H(s')))²
            actor:        −E Q(s, a) − α H(s)
            temperature:  log α · (H(s) − target entropy)
        """
        config, valid = self.config, batch.valid
        chex.assert_equal_shape([batch.reward, batch.discount, valid])
        next_key, policy_key = keys
        frozen = jax.lax.stop_gradient(params)
        temperature = jnp.exp(frozen.log_temperature)

        target, optimism = frozen._replace(critics=target_critics), batch.next_optimism
        next_output = self.policy_output(target, batch.next_features, batch.is_soft_q, optimism)
        next_critics = self._judges(target_critics, optimism, len(valid))
        next_q, next_entropy = self._follow(
            next_key, next_output, next_critics, batch.next_features
        )
        next_value = next_q + temperature * next_entropy
        q = self.actions.q(self._bind(params.critics), batch.features, batch.action)
        error = q - (batch.reward + batch.discount * next_value)
        critic_loss = masked_mean(0.5 * jnp.sum(error**2, axis=0), valid)

        output = self.policy_output(params, batch.features, batch.is_soft_q, None)
        policy_q, entropy = self._follow(
            policy_key, output, self._judges(frozen.critics, None, len(valid)), batch.features
        )
        actor_loss = -masked_mean(policy_q + temperature * entropy, valid)

        loss = critic_loss + actor_loss
        if config.auto_temperature:
            wanted = self.target_entropy * share_of_entropy(batch.features)
            excess = jax.lax.stop_gradient(entropy) - wanted
            loss += params.log_temperature * masked_mean(excess, valid)
        return loss, {
            "critic_loss": critic_loss,
            "actor_loss": actor_loss,
            "q": masked_mean(q.mean(axis=0), valid),
            "entropy": masked_mean(entropy, valid),
            "temperature": temperature,
        }

    def update(
        self, keys: jax.Array, state: LearnerState, batch: Batch
    ) -> tuple[LearnerState, dict[str, jax.Array]]:
        """One Adam step on `loss`, which takes two keys, and one step of the moving averages."""
        config = self.config
        grads, metrics = jax.grad(self.loss, has_aux=True)(
            state.params, state.target_critics, keys, batch
        )
        updates, opt_state = self.optimizer.update(grads, state.opt_state)
        params = optax.apply_updates(state.params, updates)
        if config.auto_temperature:
            floored = jnp.maximum(params.log_temperature, _MIN_LOG_TEMPERATURE)
            params = params._replace(log_temperature=floored)
        target_critics = _approach(state.target_critics, params.critics, config.target_rate)
        # Early on, the average spans only the last tenth of the updates, so that it does not lag.
        rate = jnp.maximum(config.policy_rate, 10 / (optax.tree.get(opt_state, "count") + 9.0))
        average_actor = _approach(state.average_actor, params.actor, rate)
        return LearnerState(params, target_critics, average_actor, opt_state), metrics

    def _follow(
        self, key: jax.Array, output: jax.Array, critics: Critics, features: Features
    ) -> tuple[jax.Array, jax.Array]:
        """The value that the twins together give the policy's actions, and their entropy."""
        q, entropy = self.actions.q_and_entropy(key, output, critics, features)
        return self._combine(q), entropy

    def _combine(self, twins: jax.Array) -> jax.Array:
        return twins.min(axis=0) if self.config.twin_reduction == "min" else twins.mean(axis=0)

    def _bind(self, params: Any, optimism: jax.Array | None = None) -> Critics:
        def critics(x: Features) -> jax.Array:
            q = jnp.asarray(self.critics.apply(params, x))
            return q if optimism is None else q + optimism

        return critics

    def _judges(self, params: Any, optimism: jax.Array | None, rows: int) -> Critics:
        """The twins as they value the policy's actions. Sharing the rows, they give one value."""
        is_shared = self.config.share_rows and self.config.twin_reduction == "mean"
        if not (is_shared and isinstance(self.actions, Continuous) and rows % 2 == 0):
            return self._bind(params, optimism)

        def critics(x: Features) -> jax.Array:
            halves = jax.tree.map(lambda leaf: leaf.reshape(2, rows // 2, *leaf.shape[1:]), x)
            return jnp.reshape(self._critics_apart.apply(params, halves), (1, rows, 1))

        return critics


def _approach(average: Any, latest: Any, rate: ArrayLike) -> Any:
    return optax.incremental_update(latest, average, jnp.asarray(rate, jnp.float32))
