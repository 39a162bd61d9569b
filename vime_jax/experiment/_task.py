"""The environment and the agent of one run, whose seed and swept settings may be tracers."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from typing import Any

import jax

from vime_jax import _factories, bonuses, envs
from vime_jax.agents import Agent
from vime_jax.agents._params import of_first
from vime_jax.bonuses._encoder import is_rich
from vime_jax.bonuses._exact import REBUILD_ROWS
from vime_jax.config._experiment import AGENTS, BONUS_SECTIONS, BONUSES, ExperimentConfig
from vime_jax.envs._booleans import with_boolean_observations
from vime_jax.envs._exploring import WithCoverage, WithoutReward
from vime_jax.envs._feature_names import feature_names
from vime_jax.envs._lookup import replace_params
from vime_jax.envs._unread import is_unread


class Purpose(enum.IntEnum):
    INIT, RUN, EVALUATE, ENVIRONMENT, VISITED = range(5)


def run_key(seed: Any, purpose: Purpose) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), int(purpose))


class Task:
    """Builds what a config describes."""

    def __init__(self, config: ExperimentConfig) -> None:
        self.config = config
        self._env, params = envs.make(config.env, **config.env_args)
        self._params = replace_params(params, config.env_params, config.num_envs)
        self._first_params = of_first(self._env, self._params)

    def check(self) -> None:
        """Raise a `ValueError` if any run cannot be built."""
        self.agent(0, {})
        for name, values in self.config.sweep.items():
            for value in values:
                self.agent(0, {name: value})
            if name.startswith("env_params."):
                _check_traced(self._params, name.removeprefix("env_params."))

    def environment(
        self, seed: Any, point: Mapping[str, Any], *, for_training: bool = False
    ) -> tuple[Any, Any]:
        config, env = self.config, self._env
        if config.env == "DeepSea-bsuite":
            # With one mapping of actions to moves, every seed would face the same puzzle.
            key = run_key(seed, Purpose.ENVIRONMENT)
            env = envs.make(config.env, **config.env_args | {"action_mapping_key": key})[0]
        if config.agent != "sac" or config.sac.pack_booleans:
            env = with_boolean_observations(env)
        if for_training and config.reward_free:
            env = WithoutReward(env)
        if for_training and config.counts_coverage:
            env = WithCoverage(env, self._first_params)
        if config.noisy_tv:
            env = envs.NoisyTV(env, config.noisy_tv)
        return env, replace_params(self._params, _section(point, "env_params"))

    def unread_params(self) -> list[str]:
        """The parameters that were set or swept, but on which nothing that is learned depends."""
        names = [*self.config.env_params, *_section(self.config.sweep, "env_params")]
        return [name for name in names if is_unread(self._env, self._first_params, name)]

    def feature_names(self, count: int) -> list[str]:
        env, _ = self.environment(0, {})
        obs, _ = jax.eval_shape(lambda: env.reset(jax.random.key(0), self._first_params))
        return feature_names(self.config.env, self._env, obs, count)

    def agent(
        self,
        seed: Any,
        point: Mapping[str, Any],
        sharding: Any = None,
        *,
        for_training: bool = True,
    ) -> Agent:
        config, name = self.config, self.config.agent
        env, params = self.environment(seed, point, for_training=for_training)
        factory = _factories.load("agent", AGENTS.get(name, name))
        options: dict[str, Any] = {"bonus": self.bonus(point), "num_envs": config.num_envs}
        if name in AGENTS:
            options["config"] = dataclasses.replace(getattr(config, name), **_section(point, name))
        else:
            options |= self._arguments(factory, "agent_args", point)
        if name == "sac":
            options["max_steps"] = config.steps
        # A factory gets these only if they are in use, so a small one need not know of them.
        if sharding is not None:
            options["sharding"] = sharding
        for role in ("actor", "critic"):
            if network := getattr(config, role):
                options[role] = _factories.load(role, network)
        agent = _factories.build(name, factory, env, params, **options)
        if not isinstance(agent, Agent):
            raise ValueError(f"{name} must return a vj.agents.Agent, got {type(agent).__name__}")
        if agent.num_envs != config.num_envs:
            raise ValueError(
                f"{name} was given num_envs={config.num_envs}, and steps {agent.num_envs}"
            )
        return agent

    def bonus(self, point: Mapping[str, Any]) -> bonuses.Bonus | None:
        config, name, section = self.config, self.config.bonus, self.config.bonus_section
        if name == "none":
            return None
        factory = getattr(bonuses, section) if name in BONUSES else _factories.load("bonus", name)
        space = self._env.action_space(self._first_params)
        settings: dict[str, Any] = {"num_actions": getattr(space, "n", None)}
        if section in BONUS_SECTIONS:
            settings |= dataclasses.asdict(getattr(config, section)) | _section(point, section)
            settings["pool_size"] = min(settings["pool_size"], self._most_rows())
        if section == "vime" and config.vime.episodic is None:
            settings["episodic"] = config.vime.exact and self._is_rich
        settings |= self._arguments(factory, "bonus_args", point)
        bonus = _factories.build(name, factory, **settings)
        if not isinstance(bonus, bonuses.Bonus):
            raise ValueError(f"{name} must return a vj.Bonus, got {type(bonus).__name__}")
        if features := config.bonus_features:
            module = _factories.build(features, _factories.load("bonus_features", features))
            bonus = bonuses.with_features(bonus, module)
        return bonus

    def _most_rows(self) -> int:
        """More than the run can add to a pool, which so never wraps and can be extended."""
        return max(self.config.iterations * self.config.num_envs + 1, REBUILD_ROWS)

    @functools.cached_property
    def _is_rich(self) -> bool:
        """Whether the bonus sees observations through an encoder, and not as booleans."""
        if self.config.bonus_features or not self.config.vime.encoding_size:
            return False
        env, _ = self.environment(0, {})
        try:
            obs, _ = jax.eval_shape(lambda: env.reset(jax.random.key(0), env.default_params))
        except (TypeError, ValueError, IndexError):
            # The task is broken, as training will say.
            return False
        return is_rich(obs)

    def _arguments(self, factory: Any, table: str, point: Mapping[str, Any]) -> dict[str, Any]:
        given = getattr(self.config, table)
        return _factories.as_meant(factory, table, given) | _section(point, table)


def _section(point: Mapping[str, Any], section: str) -> dict[str, Any]:
    prefix = f"{section}."
    return {k.removeprefix(prefix): value for k, value in point.items() if k.startswith(prefix)}


def _check_traced(params: Any, name: str) -> None:
    (field,) = (field for field in dataclasses.fields(params) if field.name == name)
    is_float = isinstance(getattr(params, name), float) or field.type in (float, "float")
    if not is_float or not field.metadata.get("pytree_node", True):
        raise ValueError(f"cannot sweep env_params.{name}: it is static, or not a real number")
