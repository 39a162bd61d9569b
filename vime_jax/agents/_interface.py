"""The interface between an agent and the runner."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vime_jax._settings import number
from vime_jax.agents import _environments, _params
from vime_jax.agents._metrics import Metrics


class Agent(abc.ABC):
    """An agent on one task. Its methods are pure functions, for `jax.jit` and `jax.vmap` to wrap.

    A subclass writes `init`, `run`, `policy` and `visited`. Its state is a pytree of arrays with
    fixed shapes and dtypes, and two of its fields are read from outside: `iteration`, which counts
    vector steps, and `first_reward`, the iteration (from 1) and the environment of the first
    positive task reward, or two zeros.

    Args:
        env: A gymnax environment.
        env_params: Its parameters; by default `env.default_params`. One that differs between the
            environments has a first axis of `num_envs`.
        num_envs: Environments stepped together. One iteration steps each of them once.
        sharding: Splits an axis of environments, or of a batch, over devices.
    """

    def __init__(
        self,
        env: Any,
        env_params: Any = None,
        *,
        num_envs: int = 16,
        sharding: jax.sharding.NamedSharding | None = None,
    ) -> None:
        self.env = env
        self.env_params = env.default_params if env_params is None else env_params
        self.num_envs: int = number("num_envs", num_envs, int, at_least=1)
        self.sharding = sharding
        _params.check(env, self.env_params, self.num_envs)

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Any:
        """The state of a new run."""

    @abc.abstractmethod
    def run(
        self,
        key: jax.Array,
        state: Any,
        iterations: int | jax.Array,
        *,
        reset_metrics: bool | jax.Array = True,
    ) -> tuple[Any, Metrics]:
        """Train for `iterations` vector steps, which may be traced.

        A run split over several calls with the same key must equal the unbroken run, so fold
        `state.iteration` into `key`. With `reset_metrics` false, the next call's metrics cover
        this one too.
        """

    @abc.abstractmethod
    def policy(self, state: Any) -> Any:
        """What gets evaluated and exported: a pytree that maps one observation to one action.

        `jax.tree_util.Partial(function, arrays)` is one. A policy that needs memory has the methods
        `initial_memory` and `step`, as `Policy` does.
        """

    @abc.abstractmethod
    def visited(self, key: jax.Array, state: Any, count: int) -> Any:
        """`count` observations that show where the run has been."""

    @property
    def warmup_iterations(self) -> int:
        """How many of the first iterations learn nothing, and so do not count towards speed."""
        return 0

    def has_env_axis(self, state: Any) -> Any:
        """For each array of `state`, whether `sharding` should split its first axis."""
        return jax.tree.map(lambda _: False, state)

    def evaluate(self, key: jax.Array, state: Any, episodes: int = 64) -> jax.Array:
        """The task reward of each of `episodes` fresh episodes.

        The policy acts deterministically, unless it `is_sampled`. An episode is NaN if one of its
        steps was not finite, or if it did not end within its time limit, taken as at least 100,000
        steps and at most a million. All are NaN if the policy has diverged. Under
        `jax.debug_nans`, −inf takes the place of NaN.
        """
        count = number("episodes", episodes, int, at_least=1)
        policy = self.policy(state)
        return _environments.episode_returns(key, self.env, self.env_params, policy, count)

    def env_steps(self, state: Any) -> np.ndarray:
        """Each run's environment steps so far, as a NumPy int64 that cannot wrap. Not for `jit`."""
        return np.asarray(state.iteration, np.int64) * self.num_envs

    def first_reward_step(self, state: Any) -> np.ndarray:
        """Each run's first step with a positive task reward, from 1; 0 if none. Not for `jit`."""
        return as_env_step(state.first_reward, self.num_envs)

    def _action_space(self) -> Any:
        return self.env.action_space(_params.of_first(self.env, self.env_params))

    def _observation_space(self) -> Any:
        """None, if the environment declares none."""
        try:
            return self.env.observation_space(_params.of_first(self.env, self.env_params))
        except (AttributeError, NotImplementedError):
            return None

    def _split(self, tree: Any) -> Any:
        if self.sharding is None:
            return tree
        return jax.lax.with_sharding_constraint(tree, self.sharding)


def as_env_step(first_reward: Any, num_envs: int) -> np.ndarray:
    iteration, env_index = np.moveaxis(np.asarray(first_reward, np.int64), -1, 0)
    return np.where(iteration > 0, (iteration - 1) * num_envs + env_index + 1, 0)


def note_first_reward(
    first_reward: jax.Array, iteration: jax.Array, reward: jax.Array
) -> jax.Array:
    """`first_reward` after the vector step that is number `iteration`, counting from 1."""
    rewarded = reward > 0
    is_first = (first_reward[0] == 0) & rewarded.any()
    found = jnp.stack([iteration, rewarded.argmax().astype(jnp.uint32)])
    return jnp.where(is_first, found, first_reward)


def check_one_run(state: Any) -> None:
    if shape := jnp.shape(state.iteration):
        raise ValueError(f"state holds runs of shape {shape}; wrap this call in jax.vmap")
