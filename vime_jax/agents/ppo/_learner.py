"""One PPO learner: its targets, its loss and its passes over a rollout."""

import math
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax

from vime_jax._arrays import masked_mean, select, take, varying
from vime_jax._random import permutation
from vime_jax.agents._actions import Actions, Discrete
from vime_jax.agents._networks import (
    NetworkFactory,
    blank_memory,
    init_network,
    network,
    step_network,
)
from vime_jax.agents._view import Features, masked
from vime_jax.agents.ppo._config import Config
from vime_jax.agents.ppo._returns import ReturnScale, advantages, standardized

_SEQUENCE_LENGTH = 32


class Pair(NamedTuple):
    """The parameters, or the memories, of the two networks."""

    actor: Any
    critic: Any


class LearnerState(NamedTuple):
    params: Pair
    opt_state: optax.OptState
    scale: ReturnScale


class Steps(NamedTuple):
    """A learner's rollout, [time, env], with observations as features.

    `sample` is the action before any squashing, and `rewards` has a last axis of heads.
    """

    features: Features
    next_features: Features
    memory: Pair
    sample: jax.Array
    log_prob: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    ended: jax.Array
    valid: jax.Array


class Batch(NamedTuple):
    """Sequences of steps, [time, sequence]. `memory` is that of their first steps."""

    features: Features
    memory: Any
    ended: jax.Array
    sample: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array
    valid: jax.Array


class Learner:
    """The critic has `heads` outputs: the task reward's value, then the bonus's if there is one."""

    def __init__(
        self,
        config: Config,
        actions: Actions,
        heads: int,
        actor: NetworkFactory | None = None,
        critic: NetworkFactory | None = None,
    ) -> None:
        self.config, self.actions, self.heads = config, actions, heads
        sizes, outputs, memory_size = config.hidden_sizes, actions.actor_outputs, config.memory_size
        options = {"in_columns": True, "bfloat16": config.bfloat16}
        self.actor = network(actor, sizes, outputs, memory_size, **options)
        self.critic = network(critic, sizes, heads, memory_size, **options)
        self.exported_actor = network(actor, sizes, outputs, memory_size)
        self.optimizer = optax.flatten(
            optax.chain(
                optax.clip_by_global_norm(config.max_gradient_norm),
                optax.adam(config.learning_rate, eps=1e-5),
            )
        )
        self.entropy_weight: Any = config.entropy_weight
        if self.entropy_weight is None:
            self.entropy_weight = 0.01 if isinstance(actions, Discrete) else 0.03 / actions.low.size
        self.sequence_length = 1
        if config.memory_size:
            fitting = math.gcd(config.rollout_length, _SEQUENCE_LENGTH)
            self.sequence_length = config.sequence_length or fitting

    def init(self, key: jax.Array, x: Features) -> LearnerState:
        actor_key, critic_key = jax.random.split(key)
        params = Pair(
            actor=init_network(self.actor, actor_key, x),
            critic=init_network(self.critic, critic_key, x),
        )
        return LearnerState(params, self.optimizer.init(params), ReturnScale.empty(self.heads))

    def blank_memory(self) -> Pair:
        return Pair(blank_memory(self.actor), blank_memory(self.critic))

    def step(self, params: Pair, memory: Pair, x: Features) -> tuple[Pair, jax.Array, jax.Array]:
        """The next memory, the actor's output and the values."""
        actor_memory, output = step_network(self.actor, params.actor, memory.actor, x)
        critic_memory, values = step_network(self.critic, params.critic, memory.critic, x)
        return Pair(actor_memory, critic_memory), masked(output, x), values

    def replay(self, params: Pair, batch: Batch) -> tuple[jax.Array, jax.Array]:
        """The actor's outputs and the values along each sequence, forgetting between episodes."""
        if not self.config.memory_size:
            return self.step(params, batch.memory, batch.features)[1:]

        def advance(memory: Pair, step: tuple[Features, jax.Array]) -> tuple[Pair, Any]:
            x, ended = step
            memory, output, values = self.step(params, memory, x)
            return select(ended, jax.tree.map(jnp.zeros_like, memory), memory), (output, values)

        start = varying(batch.memory, params, batch)
        return jax.lax.scan(advance, start, (batch.features, batch.ended))[1]

    def loss(self, params: Pair, batch: Batch) -> tuple[jax.Array, dict[str, jax.Array]]:
        """With ρ the ratio of an action's probability to the one that it was taken with:

        −min(ρ A, clip(ρ, 1 ± ε) A) + value_weight · Σ_heads ½ (V − target)² − entropy_weight · H
        """
        config = self.config
        output, values = self.replay(params, batch)
        log_prob, entropy = self.actions.log_prob_and_entropy(output, batch.sample)
        chex.assert_equal_shape([log_prob, batch.log_prob, batch.advantage, batch.valid])
        chex.assert_equal_shape([values, batch.target])

        def mean(each: jax.Array) -> jax.Array:
            return masked_mean(each.ravel(), batch.valid.ravel())

        # The bound keeps the gradient finite once the policy has left an action far behind.
        log_ratio = jnp.clip(jnp.where(batch.valid, log_prob - batch.log_prob, 0), -20, 20)
        ratio, clip = jnp.exp(log_ratio), jnp.asarray(config.clip, jnp.float32)
        clipped = jnp.clip(ratio, 1 - clip, 1 + clip)
        actor_loss = -mean(jnp.minimum(ratio * batch.advantage, clipped * batch.advantage))
        critic_loss = mean(0.5 * jnp.sum((values - batch.target) ** 2, axis=-1))
        loss = actor_loss + config.value_weight * critic_loss
        return loss - self.entropy_weight * mean(entropy), {
            "actor_loss": actor_loss,
            "critic_loss": critic_loss,
            "entropy": mean(entropy),
            "kl": mean(ratio - 1 - log_ratio),
            "clipped": mean((ratio != clipped).astype(jnp.float32)),
        }

    def prepare(
        self, state: LearnerState, steps: Steps, eta: jax.Array
    ) -> tuple[ReturnScale, Batch]:
        """The scale with this rollout in it, and the rollout as sequences with their targets."""
        config = self.config
        discount = jnp.array([config.discount, config.bonus_discount][: self.heads], jnp.float32)
        flags = {"terminated": steps.terminated, "ended": steps.ended, "valid": steps.valid}
        nothing = jnp.zeros_like(steps.rewards)
        returns = advantages(
            steps.rewards, nothing, nothing, **flags, discount=discount, gae_lambda=1.0
        )
        scale = state.scale.add(returns.reshape(-1, self.heads), steps.valid.ravel())
        unit = scale.size if config.normalize_rewards else scale.size.at[0].set(1)

        next_memory, _, values = self.step(state.params, steps.memory, steps.features)
        _, _, next_values = self.step(state.params, next_memory, steps.next_features)
        advantage = advantages(
            steps.rewards / unit,
            values,
            next_values,
            **flags,
            discount=discount,
            gae_lambda=config.gae_lambda,
        )
        mixed = advantage[..., 0]
        if self.heads == 2:
            mixed += eta * advantage[..., 1]
        batch = Batch(
            features=steps.features,
            memory=steps.memory,
            ended=steps.ended,
            sample=steps.sample,
            log_prob=steps.log_prob,
            advantage=standardized(mixed, steps.valid),
            target=values + advantage,
            valid=steps.valid,
        )
        batch = jax.tree.map(self._as_sequences, batch)
        return scale, batch._replace(memory=take(batch.memory, 0))

    def update(
        self, key: jax.Array, state: LearnerState, steps: Steps, eta: jax.Array
    ) -> tuple[LearnerState, dict[str, jax.Array]]:
        """All the passes over one rollout, with `eta` as the weight of the bonus's advantages."""
        config = self.config
        scale, batch = self.prepare(state, steps, eta)
        count = batch.valid.shape[1]
        size = count // config.minibatches

        def shuffle(key: jax.Array) -> jax.Array:
            return permutation(key, count)[: size * config.minibatches]

        def descend(state: LearnerState, chosen: jax.Array) -> tuple[LearnerState, Any]:
            minibatch = jax.tree.map(lambda leaf: leaf[:, chosen], batch._replace(memory=None))
            memory = take(batch.memory, chosen)
            grads, metrics = jax.grad(self.loss, has_aux=True)(
                state.params, minibatch._replace(memory=memory)
            )
            updates, opt_state = self.optimizer.update(grads, state.opt_state)
            params = optax.apply_updates(state.params, updates)
            stepped = state._replace(params=params, opt_state=opt_state)
            return varying(select(metrics["kl"] > config.max_kl, state, stepped)), metrics

        order = jax.vmap(shuffle)(jax.random.split(key, config.epochs)).reshape(-1, size)
        state, metrics = jax.lax.scan(descend, varying(state, key, batch), order)
        return state._replace(scale=scale), jax.tree.map(jnp.mean, metrics)

    def _as_sequences(self, leaf: jax.Array) -> jax.Array:
        """[time, env] cut into [sequence_length, sequences]."""
        length, rest = self.sequence_length, leaf.shape[2:]
        pieces = leaf.reshape(len(leaf) // length, length, *leaf.shape[1:])
        return pieces.swapaxes(0, 1).reshape(length, len(pieces) * leaf.shape[1], *rest)
