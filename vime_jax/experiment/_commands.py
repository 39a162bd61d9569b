"""Training and resuming, as one program or as a study of several."""

import inspect
import os
import warnings
from pathlib import Path
from typing import Any

from vime_jax import _factories
from vime_jax.config import _study as study_config
from vime_jax.config._experiment import AGENTS, BONUSES, LOCAL, RESUMABLE, ExperimentConfig, flatten
from vime_jax.experiment import _study, _train
from vime_jax.experiment._log import Callback
from vime_jax.experiment._remarks import remarks
from vime_jax.experiment._train import Result
from vime_jax.runs import _folder, _study_folder
from vime_jax.runs._toml import read_settings


def train(
    config: _folder.PathLike | None = None,
    *,
    callback: Callback | None = None,
    only: _study.Patterns = (),
    **settings: Any,
) -> Result:
    """Train every seed at every point of the sweep, and fill a folder.

    Runs that can share a program are trained together. If that takes several programs, the result
    is a study, with a run folder for each group. A group that fails is warned of, and named in the
    summary's "groups".

    Args:
        config: A TOML file of settings.
        callback: Gets the new rows of metrics.csv as they are written: a dict for each run. In a
            study, each also has its group's settings, and its `run` counts over the study.
        only: Train only a study's groups whose names match one of these, such as "*_vime".
        **settings: The keys of the TOML file, which they override. Its tables are dicts, as in
            `sac={"batch_size": 256}` or `sweep={"sac.eta": [1, 10]}`.
    """
    groups, local = plan(config, settings)
    first = groups[0]
    if first.point or first.config.submit != "no":
        return _study.start(groups, local, only, callback)
    _refuse_patterns(only)
    return _train.start(first.config, callback)


def resume(
    folder: _folder.PathLike,
    *,
    callback: Callback | None = None,
    only: _study.Patterns = (),
    **settings: Any,
) -> Result:
    """Continue an experiment from its newest sound checkpoint, or from its start.

    Args:
        folder: Its run folder, or a study, whose failed groups are tried again.
        callback: As for `train`. Rows written after that checkpoint come again.
        only: As for `train`.
        **settings: Any of `steps`, a new total that extends the runs, `shard`,
            `checkpoint_seconds`, `tensorboard`, and those of the compile cache and the cluster.
    """
    given = _dotted(settings)
    for name in given:
        if name.partition(".")[0] not in RESUMABLE:
            raise ValueError(f"{name} cannot change on resume; only {', '.join(RESUMABLE)} can")
    if _study_folder.is_study(folder):
        return _study.go_on(Path(folder).expanduser(), given, only, callback)
    _refuse_patterns(only)
    if given.get("submit", "no") != "no":
        raise ValueError(f"only a study can be submitted, and {folder} is none")
    return _train.go_on(folder, given, callback)


def plan(
    file: _folder.PathLike | None, settings: dict[str, Any]
) -> tuple[list[study_config.Group], dict[str, Any]]:
    """The groups, and the settings that say where they run. Warns of those that are idle."""
    given = _dotted(settings)
    saved = read_settings(Path(file).expanduser()) if file else {}
    groups = study_config.groups(saved, given, _is_count)
    for remark in remarks([group.config for group in groups], given):
        warnings.warn(remark, stacklevel=3)
    return groups, {k: v for k, v in (saved | given).items() if k.partition(".")[0] in LOCAL}


def _is_count(config: ExperimentConfig, name: str) -> bool:
    """By its type or its default. What cannot be built counts, so that only its groups fail."""
    table, _, key = name.partition(".")
    owner: Any
    try:
        if table == "env_params":
            from vime_jax.envs import make

            owner = type(make(config.env, **config.env_args)[1])
        elif table == "agent_args":
            owner = _factories.load("agent", AGENTS.get(config.agent, config.agent))
        elif config.bonus in BONUSES:
            owner = type(getattr(config, config.bonus_section, config))
        else:
            owner = _factories.load("bonus", config.bonus)
    except ValueError:
        return True
    parameter = inspect.signature(owner).parameters.get(key)
    if parameter is None or parameter.annotation in (float, "float"):
        return False
    return parameter.annotation in (int, "int") or isinstance(parameter.default, int)


def _dotted(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in flatten(settings).items()
    }


def _refuse_patterns(only: _study.Patterns) -> None:
    if only:
        raise ValueError("only chooses among the groups of a study, and this is one program")
