"""All that differs between continuous and discrete actions, behind one set of methods.

`output` is the actor's output, and `critics` maps an input to the twins' outputs, [2, batch, n].
"""

import math
from collections.abc import Callable
from typing import Any

import distrax
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from vime_jax._random import normal
from vime_jax.agents._view import Features, masked, with_columns

Critics = Callable[[Features], jax.Array]

_MIN_LOG_STD, _MAX_LOG_STD = -5.0, 2.0
_HALF_LOG_TAU = 0.5 * math.log(math.tau)


@struct.dataclass
class Continuous:
    """A tanh-squashed Gaussian. Learning happens in [−1, 1], whatever the bounds are.

    The greedy action is the median, or `by_mean` the mean, which is gentler where noise is wide.
    """

    low: jax.Array
    high: jax.Array
    by_mean: bool = struct.field(pytree_node=False, default=False)

    @property
    def actor_outputs(self) -> int:
        return 2 * self.low.size

    @property
    def critic_outputs(self) -> int:
        return 1

    @property
    def max_entropy(self) -> float:
        return self.low.size * math.log(2)

    @property
    def target_entropy(self) -> float:
        return -self.low.size

    def zero(self) -> jax.Array:
        return jnp.zeros(self.low.size, jnp.float32)

    def uniform(self, key: jax.Array, count: int, features: Features = None) -> jax.Array:
        return jax.random.uniform(key, (count, self.low.size), jnp.float32, -1, 1)

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        return self.sample_and_entropy(key, output)[0]

    def greedy(self, output: jax.Array) -> jax.Array:
        mean, log_std = _mean_and_log_std(output)
        if not self.by_mean:
            return jnp.tanh(mean)
        # The probit approximation of E tanh.
        return jnp.tanh(mean * jax.lax.rsqrt(1 + math.pi / 2 * jnp.exp(2 * log_std)))

    def to_env(self, action: jax.Array) -> jax.Array:
        unit = action.reshape(action.shape[:-1] + self.low.shape)
        scaled = 0.5 * (self.low + self.high) + 0.5 * (self.high - self.low) * unit
        # Rounding can leave the result a hair outside lopsided bounds.
        return jnp.clip(scaled, self.low, self.high)

    def critic_input(self, features: Features, action: jax.Array) -> Features:
        return with_columns(features, action)

    def q(self, critics: Critics, features: Features, action: jax.Array) -> jax.Array:
        """The twins' values of the given actions: [2, batch]."""
        return critics(self.critic_input(features, action))[..., 0]

    def q_and_entropy(
        self, key: jax.Array, output: jax.Array, critics: Critics, features: Features
    ) -> tuple[jax.Array, jax.Array]:
        """The policy's expected values [2, batch] and its entropy [batch], from one sample."""
        action, entropy = self.sample_and_entropy(key, output)
        return self.q(critics, features, action), entropy

    def sample_and_entropy(self, key: jax.Array, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Drawn together because tanh saturates, and the log-probability of a given ±1 is NaN.
        mean, log_std = _mean_and_log_std(output)
        noise = normal(key, mean.shape)
        action, log_slope = distrax.Tanh().forward_and_log_det(mean + jnp.exp(log_std) * noise)
        return action, jnp.sum(0.5 * noise**2 + log_std + _HALF_LOG_TAU + log_slope, axis=-1)

    def draw(self, key: jax.Array, output: jax.Array) -> jax.Array:
        """A sample from before the tanh, which `squash` turns into an action."""
        mean, log_std = _mean_and_log_std(output)
        return mean + jnp.exp(log_std) * normal(key, mean.shape)

    def squash(self, sample: jax.Array) -> jax.Array:
        return jnp.tanh(sample)

    def log_prob_and_entropy(
        self, output: jax.Array, sample: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The Gaussian's log-density at `sample`, and an estimate of the squashed policy's entropy.

        The tanh's Jacobian cancels in a ratio of probabilities. In the entropy it stays, where it
        keeps the policy from hiding in the flat tails.
        """
        mean, log_std = _mean_and_log_std(output)
        noise = (sample - mean) * jnp.exp(-log_std)
        log_prob = -0.5 * noise**2 - log_std - _HALF_LOG_TAU
        moved = jnp.abs(mean + jnp.exp(log_std) * jax.lax.stop_gradient(noise))
        log_slope = 2 * (math.log(2) - moved - jnp.log1p(jnp.exp(-2 * moved)))
        return log_prob.sum(axis=-1), jnp.sum(log_std + _HALF_LOG_TAU + 0.5 + log_slope, axis=-1)


def _mean_and_log_std(output: jax.Array) -> tuple[jax.Array, jax.Array]:
    mean, raw = jnp.split(output, 2, axis=-1)
    # The shift starts the policy close to uniform.
    return mean, _MIN_LOG_STD + (_MAX_LOG_STD - _MIN_LOG_STD) * jax.nn.sigmoid(raw + 0.8)


@struct.dataclass
class Discrete:
    """A categorical policy. The critics value every action, so expectations are exact."""

    count: int = struct.field(pytree_node=False)

    @property
    def actor_outputs(self) -> int:
        return self.count

    @property
    def critic_outputs(self) -> int:
        return self.count

    @property
    def max_entropy(self) -> float:
        return math.log(self.count)

    @property
    def target_entropy(self) -> float:
        return 0.5 * self.max_entropy

    def zero(self) -> jax.Array:
        return jnp.zeros((), jnp.int32)

    def uniform(self, key: jax.Array, count: int, features: Features = None) -> jax.Array:
        if getattr(features, "allowed", None) is not None:
            return self.sample(key, masked(jnp.zeros((count, self.count), jnp.float32), features))
        return jax.random.randint(key, (count,), 0, self.count, jnp.int32)

    def sample(self, key: jax.Array, output: jax.Array) -> jax.Array:
        return distrax.Categorical(output, dtype=jnp.int32).sample(seed=key)

    def sample_and_entropy(self, key: jax.Array, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.sample(key, output), distrax.Categorical(output).entropy()

    def draw(self, key: jax.Array, output: jax.Array) -> jax.Array:
        return self.sample(key, output)

    def squash(self, sample: jax.Array) -> jax.Array:
        return sample

    def log_prob_and_entropy(
        self, output: jax.Array, sample: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        log_probs = jax.nn.log_softmax(output)
        chosen = jax.nn.one_hot(sample, self.count, dtype=jnp.float32)
        return jnp.sum(log_probs * chosen, -1), -jnp.sum(jnp.exp(log_probs) * log_probs, -1)

    def greedy(self, output: jax.Array) -> jax.Array:
        return output.argmax(axis=-1).astype(jnp.int32)

    def to_env(self, action: jax.Array) -> jax.Array:
        return action

    def critic_input(self, features: Features, action: jax.Array) -> Features:
        return features

    def q(self, critics: Critics, features: Features, action: jax.Array) -> jax.Array:
        chosen = jax.nn.one_hot(action, self.count, dtype=jnp.float32)
        return jnp.sum(critics(features) * chosen, axis=-1)

    def q_and_entropy(
        self, key: jax.Array, output: jax.Array, critics: Critics, features: Features
    ) -> tuple[jax.Array, jax.Array]:
        policy = distrax.Categorical(output)
        return jnp.sum(critics(features) * policy.probs, axis=-1), policy.entropy()


Actions = Continuous | Discrete


def from_space(space: Any, by_mean: bool = False) -> Actions:
    """How to act in a gymnax `Box` or `Discrete` space. Any other raises a `ValueError`."""
    if hasattr(space, "n"):
        return Discrete(int(space.n))
    if not hasattr(space, "low"):
        kind = type(space).__name__
        raise ValueError(f"the agent needs a Box or Discrete action space, got {kind}")
    bounds = (space.low, space.high)
    if not any(isinstance(bound, jax.core.Tracer) for bound in bounds):
        span = np.asarray(space.high) - np.asarray(space.low)
        if not np.all(np.isfinite(span) & (span >= 0)):
            raise ValueError(f"the agent needs finite, ordered action bounds, got {space!r}")
    low, high = (jnp.full(space.shape, jnp.asarray(b), jnp.float32) for b in bounds)
    return Continuous(low, high, by_mean)
