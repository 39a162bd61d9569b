"""PPO as a `RolloutAgent`: dividing the environments among the learners, acting and learning."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax import _outliers
from vime_jax._arrays import take
from vime_jax._moments import Moments
from vime_jax._random import light_key
from vime_jax.agents._actions import Discrete, from_space
from vime_jax.agents._interface import check_one_run
from vime_jax.agents._networks import NetworkFactory
from vime_jax.agents._policy import Policy
from vime_jax.agents._rollouts import Choice, Rollout, RolloutAgent, State
from vime_jax.agents._view import View, view_of
from vime_jax.agents.ppo._config import Config
from vime_jax.agents.ppo._learner import Learner, LearnerState, Pair, Steps
from vime_jax.agents.ppo._returns import ReturnScale, standardized
from vime_jax.agents.ppo._scaling import for_width
from vime_jax.agents.ppo._settling import Average, leads, record
from vime_jax.bonuses import Bonus
from vime_jax.bonuses._encoder import is_rich

_EXPLOITER, _EXPLORER = 0, 1


class Learners(NamedTuple):
    """Along the first axis of `each` and `returns`: the exploiter, then any explorer."""

    each: LearnerState
    returns: Moments
    obs_moments: Moments | None
    average: Average


class Notes(NamedTuple):
    """tanh saturates, so a continuous action's probability needs the `sample` from before it."""

    sample: jax.Array
    log_prob: jax.Array


class Agent(RolloutAgent):
    """PPO on one task. Its methods are those of `agents.RolloutAgent`.

    Args:
        env: A gymnax environment with bounded continuous actions, or discrete ones.
        env_params: Its parameters; by default `env.default_params`.
        bonus: Any `Bonus`, or None for plain PPO.
        num_envs: Environments stepped together. An explorer drives every second one.
        config: The settings; by default `Config()`. See `Config.for_envs`.
        sharding: Splits the environments over devices.
        actor: As for `sac.Agent`.
        critic: Likewise, from features to the value of the task reward and, if there is one, that
            of the bonus.
    """

    def __init__(
        self,
        env: Any,
        env_params: Any = None,
        *,
        bonus: Bonus | None = None,
        num_envs: int = 16,
        config: Config | None = None,
        sharding: jax.sharding.NamedSharding | None = None,
        actor: NetworkFactory | None = None,
        critic: NetworkFactory | None = None,
    ) -> None:
        self._config = config = (config or Config()).for_envs(num_envs)
        super().__init__(
            env,
            env_params,
            bonus=bonus,
            num_envs=num_envs,
            rollout_length=config.rollout_length,
            sharding=sharding,
        )
        self._actions = from_space(self._action_space(), by_mean=True)
        self._has_own_network = bool(actor or critic)
        heads = 1 if bonus is None else 2
        self._learner = Learner(config, self._actions, heads, actor, critic)
        self._has_explorer = bonus is not None and config.explorer
        self._learners = 2 if self._has_explorer else 1
        if self.num_envs < self._learners:
            raise ValueError(
                "PPO's explorer needs an environment of its own; raise num_envs, or set explorer "
                "to false"
            )
        per_env = config.rollout_length // self._learner.sequence_length
        sequences = per_env * (self.num_envs // self._learners)
        if config.minibatches > sequences:
            kind = "sequences" if config.memory_size else "steps"
            raise ValueError(
                f"minibatches ({config.minibatches}) must be at most the {sequences} {kind} that "
                "a policy collects in a rollout"
            )

    def init_learner(self, key: jax.Array, obs: Any) -> Learners:
        view, keys = self._view(obs, 0), jax.random.split(light_key(key), self._learners)
        each = jax.vmap(self._learner.init, (0, None))(keys, view.features(None, obs, ()))
        size = view.numbers(obs, ()).size
        obs_moments = Moments.empty(size) if self._config.normalize_observations else None
        return Learners(
            each=each,
            returns=jax.vmap(lambda _: Moments.empty(1))(keys),
            obs_moments=obs_moments,
            average=Average.start(take(each.params.actor, _EXPLOITER), for_width(obs_moments)),
        )

    def initial_memory(self) -> Pair:
        return self._learner.blank_memory()

    def is_exploring(self) -> jax.Array:
        return jnp.arange(self.num_envs) % self._learners == _EXPLORER

    def act(self, key: jax.Array, learner: Learners, obs: Any, memory: Pair) -> Choice:
        x = self._view(obs, 1).features(for_width(learner.obs_moments), obs, (self.num_envs,))
        stepped = self._for_each(self._learner.step, learner.each.params, *self._deal((memory, x)))
        memory, output, _ = self._gather(stepped)
        sample = self._actions.draw(light_key(key), output)
        log_prob, _ = self._actions.log_prob_and_entropy(output, sample)
        action = self._actions.to_env(self._actions.squash(sample))
        return Choice(action, Notes(sample, log_prob), memory)

    def learn(
        self, key: jax.Array, learner: Learners, rollout: Rollout
    ) -> tuple[Learners, dict[str, jax.Array]]:
        eta = jnp.asarray(self._config.eta, jnp.float32) * jnp.ones(self._learners, jnp.float32)
        if self._has_explorer:
            eta = eta.at[_EXPLOITER].set(0)
        rollout_of_each = jax.vmap(self._deal, out_axes=1)(rollout)
        moments = for_width(learner.obs_moments)
        steps = jax.vmap(self._steps, (None, 0))(moments, rollout_of_each)
        keys = jax.random.split(light_key(key), self._learners)
        each, losses = self._for_each(self._learner.update, keys, learner.each, steps, eta)
        finished = rollout_of_each.ended & rollout_of_each.valid
        returns = jax.vmap(record)(learner.returns, rollout_of_each.episode_return, finished)

        metrics, is_due = take(losses, _EXPLOITER), jnp.zeros((), bool)
        if self._has_explorer:
            is_due = leads(take(returns, _EXPLORER), take(returns, _EXPLOITER))
            each, returns = jax.tree.map(
                lambda both: jnp.where(is_due, both[_EXPLORER], both), (each, returns)
            )
            metrics |= {f"explorer_{name}": values[_EXPLORER] for name, values in losses.items()}
            metrics["handover"] = is_due
        actor, earned = take((each.params.actor, returns), _EXPLOITER)
        rate = jnp.where(is_due, 1, self._config.policy_rate)
        average = learner.average.add(actor, moments, earned, rate)
        # Only now may the features change, or the first ratio would not be 1.
        obs_moments, outliers = self._add_observations(learner.obs_moments, rollout)
        metrics["outliers"] = outliers + _reward_outliers(learner.each.scale, rollout)
        return Learners(each, returns, obs_moments, average), metrics

    def policy(self, state: State) -> Policy:
        """The policy that gets evaluated: an average of the exploiter's recent weights."""
        check_one_run(state)
        # A copy outlives the donation of `state` to a later call.
        params, moments = jax.tree.map(jnp.copy, state.learner.average.held)
        shapes = tuple(leaf.shape[1:] for leaf in jax.tree.leaves(state.envs.obs))
        actor, view = self._learner.exported_actor, self._view(state.envs.obs, 1)
        is_sampled = self._config.eval_sampled
        if is_sampled is None:
            # Where two places look alike, the likeliest action can walk in a circle for ever.
            is_sampled = isinstance(self._actions, Discrete) and is_rich(take(state.envs.obs, 0))
        return Policy(params, moments, self._actions, actor, shapes, view, is_sampled)

    def _view(self, obs: Any, batch_axes: int) -> View:
        if self._config.flatten:
            return View()
        space = None if self._has_own_network else self._observation_space
        return view_of(obs, batch_axes, self._actions, space)

    def _add_observations(self, moments: Moments | None, rollout: Rollout) -> tuple[Any, Any]:
        """`moments` with the rollout's observations, and how many of those were outliers."""
        if moments is None:
            return None, jnp.zeros((), jnp.uint32)
        valid = rollout.valid.ravel()
        rows = self._view(rollout.obs, 2).numbers(rollout.obs, rollout.valid.shape)
        return _outliers.add_batch(moments, rows.reshape(len(valid), rows.shape[-1]), valid)

    def _steps(self, moments: Moments | None, rollout: Rollout) -> Steps:
        view, rewards = self._view(rollout.obs, 2), [rollout.reward]
        if self.bonus is not None:
            # Centred, the bonus is no reason to stay alive, or to keep away from a goal.
            rewards.append(standardized(rollout.bonus, rollout.valid))
        return Steps(
            features=view.features(moments, rollout.obs, rollout.valid.shape),
            next_features=view.features(moments, rollout.next_obs, rollout.valid.shape),
            memory=rollout.memory,
            sample=rollout.notes.sample,
            log_prob=rollout.notes.log_prob,
            rewards=jnp.stack(rewards, axis=-1),
            terminated=rollout.terminated,
            ended=rollout.ended,
            valid=rollout.valid,
        )

    def _for_each(self, function: Any, *arguments: Any) -> Any:
        """`function` for each learner. One alone runs faster without vmap."""
        if self._has_explorer:
            return jax.vmap(function)(*arguments)
        result = function(*take(arguments, 0))
        return jax.tree.map(lambda leaf: leaf[None], result)

    def _deal(self, tree: Any) -> Any:
        """[env] as [learner, env]. With an odd count, the explorer's last is zeros: not valid."""

        def deal(leaf: jax.Array) -> jax.Array:
            filler = jnp.zeros((-len(leaf) % self._learners, *leaf.shape[1:]), leaf.dtype)
            whole = jnp.concatenate([leaf, filler])
            each = len(whole) // self._learners
            return whole.reshape(each, self._learners, *leaf.shape[1:]).swapaxes(0, 1)

        return jax.tree.map(deal, tree)

    def _gather(self, tree: Any) -> Any:
        """The inverse of `_deal`."""
        return jax.tree.map(
            lambda leaf: leaf.swapaxes(0, 1).reshape(-1, *leaf.shape[2:])[: self.num_envs], tree
        )


def _reward_outliers(scale: ReturnScale, rollout: Rollout) -> jax.Array:
    is_far = jnp.abs(rollout.reward) > _outliers.REWARD_OUTLIER * scale.size[0, 0]
    return jnp.sum(is_far & (scale.rollouts[0, 0] > 0), dtype=jnp.uint32)
