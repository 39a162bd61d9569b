"""Telling the user of settings that are allowed, but do nothing or not what they seem to."""

import functools
from collections.abc import Container, Iterator, Sequence
from typing import Any

from vime_jax._settings import show
from vime_jax.config._experiment import FIELDS, ExperimentConfig, resolve, why_unused
from vime_jax.runs._toml import AS_IN_FORMAT_1

_OF_THE_EXPLORER = (
    "explorer_discount_power explorer_n_step soft_q expected_gain recent_share prioritize "
    "priority_exponent replay_first_reward"
)
_OF_THE_EXACT_BELIEFS = (
    "network_weight signal num_features frequency action_weight count_flags exact_prior_sigma"
)
_ENOUGH = {
    "sac": ("gradient updates", 3000, "raise sac.updates_per_step"),
    "ppo": ("rollouts", 20, "lower ppo.rollout_length"),
}
# While a setting has this value, those settings of that section do nothing.
_IDLE: list[tuple[str, Any, str, str]] = [
    ("bonus", "none", "sac", "explorer bonus_mode bonus_interval window_bonus"),
    ("bonus", "none", "sac", _OF_THE_EXPLORER),
    ("sac.explorer", False, "sac", _OF_THE_EXPLORER),
    ("sac.soft_q", False, "sac", "expected_gain replay_first_reward"),
    ("sac.prioritize", False, "sac", "priority_exponent"),
    ("sac.auto_temperature", False, "sac", "target_entropy"),
    ("sac.twin_reduction", "min", "sac", "share_rows"),
    ("no_compile_cache", True, "", "compile_cache compile_cache_gigabytes"),
    ("submit", "no", "slurm", "partition account minutes gpus cpus gigabytes parallel wait"),
    ("sac.bonus_mode", "store", "sac", "window_bonus"),
    ("sac.n_step", 1, "sac", "window_bonus warmup_targets explorer_n_step"),
    ("bonus", "none", "ppo", "explorer bonus_discount"),
    ("ppo.memory_size", 0, "ppo", "sequence_length"),
    ("vime.exact", False, "vime", _OF_THE_EXACT_BELIEFS),
    ("vime.likelihood", "gaussian", "vime", "likelihood_sigma"),
    ("vime.likelihood", "fixed-gaussian", "vime", "min_log_variance"),
    ("vime.likelihood", "bernoulli", "vime", "likelihood_sigma min_log_variance predict_change"),
    ("vime.likelihood", "categorical", "vime", "likelihood_sigma min_log_variance predict_change"),
]


def remarks(configs: Sequence[ExperimentConfig], flags: Container[str]) -> list[str]:
    """About the settings of a study's groups. One is idle only if no group has a use for it."""
    found: list[str] = []
    idle: list[dict[str, str]] = []
    for config in configs:
        found += _too_few_updates(config)
        idle.append({})
        for name in _chosen(config, flags):
            if cause := _why_idle(config, name):
                idle[-1][name] = f"{name} has no effect with {cause} {show(_value(config, cause))}"
            elif name in FIELDS and _value(config, name) == ():
                found.append(f"{name} is empty, so that network is linear")
    everywhere = [name for name in idle[0] if all(name in each for each in idle)]
    return list(dict.fromkeys(found + [each[name] for each in idle for name in everywhere]))


def _chosen(config: ExperimentConfig, flags: Container[str]) -> Iterator[str]:
    """The `flags`, the swept settings, and whatever else differs from the preset.

    A saved config spells out every setting, so a file's own say nothing of what the user wants.
    """
    context = {name: getattr(config, name) for name in ("preset", "steps", "num_envs")}
    presets = [resolve(other | context) for other in ({}, {"bonus": "none"}, AS_IN_FORMAT_1)]
    presets.append(resolve({}))
    for name in FIELDS:
        value = _value(config, name)
        is_chosen = all(value != _value(preset, name) for preset in presets)
        if is_chosen or name in flags or name in config.sweep:
            yield name
    for table in ("agent_args", "bonus_args"):
        yield from (f"{table}.{key}" for key in getattr(config, table))


def _too_few_updates(config: ExperimentConfig) -> Iterator[str]:
    """Many environments use up the steps in few iterations. A run that is just short is left be."""
    if config.agent not in _ENOUGH or config.num_envs <= 16:
        return
    kind, enough, remedy = _ENOUGH[config.agent]
    usual = _updates(resolve({"agent": config.agent, "steps": max(config.steps, 32)}))
    if (updates := _updates(config)) < min(enough, usual / 2):
        yield (
            f"{config.steps:,} steps of {config.num_envs:,} environments leave {updates:,} {kind}, "
            f"and learning usually takes {enough:,} or more; raise steps, or {remedy}"
        )


def _updates(config: ExperimentConfig) -> int:
    if config.agent == "ppo":
        return config.iterations // config.ppo.rollout_length
    warmup = -(-config.sac.warmup_steps // config.num_envs)
    return (config.iterations - warmup) * config.sac.updates_per_step


def _why_idle(config: ExperimentConfig, name: str) -> str | None:
    if cause := why_unused(name, config):
        return cause
    section, _, key = name.rpartition(".")
    if section == config.agent and key == "hidden_sizes" and config.actor and config.critic:
        return "actor"
    for cause, value, idle_section, keys in _IDLE:
        if section == idle_section and key in keys.split() and _value(config, cause) == value:
            return cause
    return None


def _value(config: ExperimentConfig, name: str) -> Any:
    return functools.reduce(getattr, name.split("."), config)
