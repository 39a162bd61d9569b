"""A base for agents that learn from fresh rollouts. It steps, pays the bonus and keeps count."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from vime_jax._arrays import cast_like, select, strongly_typed, take, varying, when, without_junk
from vime_jax._random import light_key, ordinary_keys
from vime_jax._settings import number
from vime_jax.agents import _environments
from vime_jax.agents._interface import Agent, check_one_run, note_first_reward
from vime_jax.agents._metrics import Mean, Metrics, Tally
from vime_jax.bonuses import Bonus, Transition, start_episodes, step_episodes
from vime_jax.bonuses._interface import checked_scores

_VISITED_ROWS = 1024


class Choice(NamedTuple):
    """What `RolloutAgent.act` returns. Every array has a first axis of environments.

    Attributes:
        action: As the environment takes it.
        notes: Any pytree that `learn` will need, such as log-probabilities.
        memory: The memory for the next step, if the agent has one.
    """

    action: jax.Array
    notes: Any = None
    memory: Any = None


class Rollout(NamedTuple):
    """Consecutive steps, [time, env]. No value in it is NaN or infinite.

    Attributes:
        obs: The observation in which each action was taken.
        action: As the environment took it.
        reward: The task reward.
        bonus: The bonus, without a weight. Zeros if there is none.
        next_obs: The true successor, also where an episode ended.
        terminated: The task ended, so nothing follows. A time limit does not set this.
        ended: The episode is over for any reason, and the next step starts a new one.
        episode_return: The episode's task reward, this step included.
        valid: The step was finite. Leave the others out of every loss.
        memory: The memory with which the action was chosen.
        notes: Those of the `Choice`.
    """

    obs: Any
    action: jax.Array
    reward: jax.Array
    bonus: jax.Array
    next_obs: Any
    terminated: jax.Array
    ended: jax.Array
    episode_return: jax.Array
    valid: jax.Array
    memory: Any
    notes: Any


class State(NamedTuple):
    """A run of a `RolloutAgent`. Only these fields are public.

    Attributes:
        iteration: Vector steps taken.
        learner: What `init_learner` and `learn` return.
        bonus: The bonus's state, or None.
    """

    iteration: jax.Array
    learner: Any
    bonus: Any
    envs: _environments.EnvBatch
    memory: Any
    episodic_memory: Any
    # Until a rollout is complete, its `bonus` holds only the episodic factor.
    rollout: Rollout
    visited: Any
    first_reward: jax.Array
    tally: Tally


class RolloutAgent(Agent):
    """An `Agent` made of `init_learner`, `act`, `learn` and `policy`. Our PPO is one.

    Args:
        env: A gymnax environment.
        env_params: Its parameters; by default `env.default_params`.
        bonus: Any `Bonus`, or None. It is updated once for each rollout.
        num_envs: Environments stepped together.
        rollout_length: Vector steps between calls of `learn`.
        sharding: Splits the environments over devices.
    """

    def __init__(
        self,
        env: Any,
        env_params: Any = None,
        *,
        bonus: Bonus | None = None,
        num_envs: int = 16,
        rollout_length: int = 1,
        sharding: jax.sharding.NamedSharding | None = None,
    ) -> None:
        super().__init__(env, env_params, num_envs=num_envs, sharding=sharding)
        self.bonus = bonus
        self.rollout_length: int = number("rollout_length", rollout_length, int, at_least=1)

    @abc.abstractmethod
    def init_learner(self, key: jax.Array, obs: Any) -> Any:
        """All that is learned, such as weights and an optimiser's state, from one observation."""

    @abc.abstractmethod
    def act(self, key: jax.Array, learner: Any, obs: Any, memory: Any) -> Choice:
        """Choose an action for each environment."""

    @abc.abstractmethod
    def learn(
        self, key: jax.Array, learner: Any, rollout: Rollout
    ) -> tuple[Any, dict[str, jax.Array]]:
        """The next learner, and scalars by name, which become columns of metrics.csv."""

    def initial_memory(self) -> Any:
        """One environment's memory at the start of an episode. By default there is none."""
        return None

    def is_exploring(self) -> jax.Array:
        """Which environments' returns are reported as an explorer's. By default, none."""
        return jnp.zeros(self.num_envs, bool)

    def init(self, key: jax.Array) -> State:
        """Build the learner, the bonus and the first episodes."""
        env_key, learner_key, bonus_key = ordinary_keys(light_key(key), (3,))
        envs = _environments.reset(env_key, self.env, self.env_params, self.num_envs)
        obs, memory = take(envs.obs, 0), self._blank_memories()
        learner = strongly_typed(self.init_learner(learner_key, obs))
        choice = jax.eval_shape(self._choose, key, learner, envs.obs, memory)

        def over_time(tree: Any) -> Any:
            length = self.rollout_length
            return jax.tree.map(lambda leaf: jnp.zeros((length, *leaf.shape), leaf.dtype), tree)

        numbers, flags = jnp.zeros(self.num_envs, jnp.float32), jnp.zeros(self.num_envs, bool)
        step = Rollout(
            obs=envs.obs,
            action=choice.action,
            reward=numbers,
            bonus=numbers,
            next_obs=envs.obs,
            terminated=flags,
            ended=flags,
            episode_return=numbers,
            valid=flags,
            memory=memory,
            notes=choice.notes,
        )
        state = State(
            iteration=jnp.zeros((), jnp.uint32),
            learner=learner,
            bonus=None,
            envs=envs,
            memory=memory,
            episodic_memory=None,
            rollout=over_time(step),
            visited=take(without_junk(envs.obs), jnp.arange(_VISITED_ROWS) % self.num_envs),
            first_reward=jnp.zeros(2, jnp.uint32),
            tally=Tally.empty(),
        )
        if self.bonus is not None:
            example = Transition(obs, take(state.rollout.action, (0, 0)), obs)
            bonus = strongly_typed(self.bonus.init(bonus_key, example))
            episodic_memory = start_episodes(self.bonus, bonus, self.num_envs)
            state = state._replace(bonus=bonus, episodic_memory=episodic_memory)
        _, learning, of_bonus = jax.eval_shape(self._digest, key, state)
        tally = state.tally._replace(learning=Mean.empty(learning), bonus=Mean.empty(of_bonus))
        return state._replace(tally=tally)

    def run(
        self,
        key: jax.Array,
        state: State,
        iterations: int | jax.Array,
        *,
        reset_metrics: bool | jax.Array = True,
    ) -> tuple[State, Metrics]:
        """Take `iterations` vector steps, and learn whenever a rollout is complete.

        A call may end in mid-rollout. A run split over several calls with the same key equals the
        unbroken run. With `reset_metrics` false, the next call's metrics cover this one too.
        """
        check_one_run(state)
        if not isinstance(iterations, jax.core.Tracer):
            iterations = number("iterations", iterations, int, at_least=0)

        def iterate(_: jax.Array, state: State) -> State:
            step_key = jax.random.fold_in(light_key(key), state.iteration)
            collect_key, learn_key = jax.random.split(step_key)
            state = self._collect(collect_key, state)
            return varying(self._learn_if_due(learn_key, state))

        state = jax.lax.fori_loop(0, iterations, iterate, varying(state, key, iterations))
        return state._replace(tally=state.tally.cleared(reset_metrics)), state.tally.metrics()

    def visited(self, key: jax.Array, state: State, count: int) -> Any:
        """`count` observations from a sample that the run keeps of all its rollouts."""
        check_one_run(state)
        count = number("count", count, int, at_least=1)
        return take(state.visited, jax.random.randint(key, (count,), 0, _VISITED_ROWS))

    def has_env_axis(self, state: State) -> State:
        per_env = {name: getattr(state, name) for name in ("envs", "memory", "episodic_memory")}
        return super().has_env_axis(state)._replace(**jax.tree.map(lambda _: True, per_env))

    def _blank_memories(self) -> Any:
        memory = jax.tree.map(jnp.asarray, self.initial_memory())
        return jax.tree.map(lambda leaf: jnp.repeat(leaf[None], self.num_envs, axis=0), memory)

    def _choose(self, key: jax.Array, learner: Any, obs: Any, memory: Any) -> Choice:
        choice = self.act(ordinary_keys(light_key(key)), learner, obs, memory)
        if not isinstance(choice, Choice):
            raise ValueError(f"act must return a Choice, got {type(choice).__name__}")
        if any(jnp.shape(leaf)[:1] != (self.num_envs,) for leaf in jax.tree.leaves(choice)):
            raise ValueError(
                f"act must give every array a first axis of {self.num_envs} environments, got "
                f"{jax.tree.map(jnp.shape, choice)}"
            )
        return choice

    def _collect(self, key: jax.Array, state: State) -> State:
        """Take one vector step, and write it into the rollout."""
        act_key, step_key, bonus_key = jax.random.split(key, 3)
        obs = state.envs.obs
        choice = self._choose(act_key, state.learner, obs, state.memory)
        envs, outcome = _environments.step(
            step_key, self.env, self.env_params, state.envs, choice.action
        )
        episodic_memory, factor = None, jnp.zeros_like(outcome.reward)
        if self.bonus is not None:
            episodic_memory, factor = step_episodes(
                self.bonus,
                ordinary_keys(bonus_key),
                state.bonus,
                state.episodic_memory,
                Transition(obs, choice.action, outcome.next_obs),
                ended=outcome.ended,
                mask=outcome.valid,
            )
        step = Rollout(
            obs=obs,
            action=choice.action,
            reward=outcome.reward,
            bonus=factor,
            next_obs=outcome.next_obs,
            terminated=outcome.terminated,
            ended=outcome.ended,
            episode_return=outcome.episode_return,
            valid=outcome.valid,
            memory=state.memory,
            notes=choice.notes,
        )
        slot, iteration = state.iteration % self.rollout_length, state.iteration + 1
        return state._replace(
            iteration=iteration,
            envs=self._split(envs),
            memory=select(outcome.ended, self._blank_memories(), choice.memory),
            episodic_memory=episodic_memory,
            rollout=jax.tree.map(lambda rows, row: rows.at[slot].set(row), state.rollout, step),
            first_reward=note_first_reward(state.first_reward, iteration, outcome.reward),
            tally=state.tally.add_outcome(outcome, self.is_exploring()),
        )

    def _learn_if_due(self, key: jax.Array, state: State) -> State:
        changing = ("learner", "bonus", "visited", "tally")

        def learn(carried: dict[str, Any], key: jax.Array, rollout: Rollout) -> dict[str, Any]:
            before = state._replace(rollout=rollout, **carried)
            after, learning, of_bonus = self._digest(key, before)
            after = after._replace(tally=after.tally.add_diagnostics(learning, of_bonus))
            return {name: getattr(after, name) for name in changing}

        # Under vmap the carry is copied, so it holds only what learning changes.
        carried = {name: getattr(state, name) for name in changing}
        is_due = state.iteration % self.rollout_length == 0
        return state._replace(**when(is_due, learn, carried, key, state.rollout))

    def _digest(self, key: jax.Array, state: State) -> tuple[State, dict[str, Any], dict[str, Any]]:
        """Pay a complete rollout its bonus and learn from it. Also gives the metrics of both."""
        bonus_key, learn_key, visit_key = ordinary_keys(light_key(key), (3,))
        rollout, of_bonus, paid_metrics = without_junk(state.rollout), {}, {}
        if self.bonus is not None:
            is_known = rollout.valid & ~(rollout.ended & state.envs.is_final_foreign.any())
            transitions = Transition(rollout.obs, rollout.action, rollout.next_obs)
            bonus, info = self.bonus.update(bonus_key, state.bonus, *_flat((transitions, is_known)))
            scores = checked_scores("info.bonus", info.bonus, (is_known.size,))
            paid = jnp.where(is_known, rollout.bonus * scores.reshape(is_known.shape), 0)
            rollout, of_bonus = rollout._replace(bonus=paid), info.metrics
            paid_metrics = {"bonus": paid.sum() / jnp.maximum(is_known.sum(), 1)}
            state = state._replace(bonus=cast_like(bonus, state.bonus))
        learner, learning = self.learn(learn_key, state.learner, rollout)
        state = state._replace(
            learner=cast_like(learner, state.learner),
            visited=self._mix_in(visit_key, state, rollout),
        )
        return state, learning | paid_metrics, of_bonus

    def _mix_in(self, key: jax.Array, state: State, rollout: Rollout) -> Any:
        """The sample of visited observations, in which every rollout so far has an equal share."""
        row_key, turn_key = jax.random.split(light_key(key))
        obs, valid = _flat((rollout.next_obs, rollout.valid))
        rows = jax.random.randint(row_key, (_VISITED_ROWS,), 0, len(valid))
        rollouts = state.iteration // self.rollout_length
        is_replaced = jax.random.uniform(turn_key, (_VISITED_ROWS,)) * rollouts < 1
        return select(is_replaced & valid[rows], take(obs, rows), state.visited)


def _flat(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), tree)
