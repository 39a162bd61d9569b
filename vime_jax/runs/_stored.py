"""Opening a run folder whose files may have been edited, damaged or deleted."""

import contextlib
import itertools
import math
import re
import shutil
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vime_jax.config._experiment import RESUMABLE, ExperimentConfig, resolve, why_unused
from vime_jax.runs import _checkpoints, _folder
from vime_jax.runs._metrics_file import read_metrics
from vime_jax.runs._toml import parse_settings, read_settings, to_toml

# These change what is recorded, and not what is learned.
_EDITABLE = (*RESUMABLE, "log_points", "eval_every", "eval_episodes", "min_score", "max_score")
_NUMBER, _NULL = (int, float), (type(None),)
_SUMMARY_TYPES = {"steps_per_second": _NUMBER, "compile_seconds": _NUMBER, "runs": (list,)}
_RUN_TYPES = {
    "seed": (int,),
    "settings": (dict,),
    "env_steps": (int,),
    "eval_return": _NUMBER + _NULL,
    "first_reward_step": (int, *_NULL),
    "invalid_steps": (int,),
    "diverged": (bool,),
}


def open_run(path: _folder.PathLike) -> tuple[Path, ExperimentConfig]:
    """An existing run folder and its config, which must be the one that it was trained with."""
    folder = Path(path).expanduser()
    file = folder / _folder.CONFIG
    if (folder / _folder.PLAN).exists():
        raise ValueError(f"{folder} is a study; name one of the run folders in it")
    if not file.is_file():
        problem = f"it has no {file.name}" if folder.is_dir() else "there is no such folder"
        raise ValueError(f"{folder} is not a run folder: {problem}")
    if not re.search(rb"(?m)^\W*format\s*=", file.read_bytes()):
        raise ValueError(f"{folder} is not a run folder: its {file.name} names no format")
    config = resolve(read_settings(file))
    for name, now, before in _edits(folder, config):
        raise ValueError(
            f"{file} has {name} = {now}, but the folder was trained with {before}; put that back, "
            "or start anew with train --config"
        )
    return folder, config


def read_summary(folder: Path, config: ExperimentConfig) -> dict[str, Any] | None:
    """The content of summary.json, or None if the experiment has never finished."""
    path = folder / _folder.SUMMARY
    if not path.exists():
        return None

    def check(content: Any, types: dict[str, Any]) -> None:
        for name, kinds in types.items():
            if not isinstance(content, dict) or not isinstance(content.get(name, ...), kinds):
                raise ValueError(f"{path} has no proper {name}; delete it, and resume the folder")

    summary = _folder.read_json(path)
    check(summary, _SUMMARY_TYPES)
    for run in summary["runs"]:
        check(run, _RUN_TYPES)
    if [(run["seed"], run["settings"]) for run in summary["runs"]] != config.runs():
        raise ValueError(f"{path} has other seeds or swept settings than {_folder.CONFIG}")
    return summary


def read_features(folder: Path) -> list[str]:
    """The names of the observation's first features. Format 1 has none."""
    path = folder / _folder.FEATURES
    content = _folder.read_json(path) if path.exists() else {"names": []}
    if not isinstance(content, dict) or not isinstance(content.get("names"), list):
        raise ValueError(f"{path} has no proper names; delete it")
    return list(map(str, content["names"]))


def protect_results(folder: Path, config: ExperimentConfig, env_steps: int) -> None:
    """Before training on from `env_steps`, see that no result from beyond it will be lost."""
    summary = read_summary(folder, config)
    finished = summary["runs"][0]["env_steps"] if summary else 0
    logged = max((int(row["env_steps"]) for row in read_metrics(folder)), default=0)
    taken = max(env_steps, finished, logged)
    if config.iterations * config.num_envs < taken:
        raise ValueError(f"steps must be at least the {taken:,} that {folder} has taken")
    if finished > env_steps or (logged and not env_steps):
        earlier = folder / f"earlier-{time.time_ns()}"
        earlier.mkdir()
        for name in (_folder.METRICS, _folder.SUMMARY, _folder.PLOT):
            if (folder / name).exists():
                shutil.copy(folder / name, earlier)
        warnings.warn(
            f"no checkpoint reaches step {taken:,}, so training goes on from step {env_steps:,}; "
            f"the results so far are kept in {earlier}",
            stacklevel=2,
        )


def _edits(folder: Path, config: ExperimentConfig) -> Iterator[tuple[str, Any, Any]]:
    """Each setting that the other files contradict, with its value now and before."""
    if text := _checkpoints.trained_config(folder):
        source = folder / _folder.CHECKPOINTS
        trained = resolve(parse_settings(text, source))
        now, before = (parse_settings(to_toml(each), source) for each in (config, trained))
        for name in now | before:
            is_free = name in _EDITABLE or why_unused(name, trained)
            if not is_free and repr(now.get(name)) != repr(before.get(name)):
                yield name, now.get(name, "nothing"), before.get(name, "nothing")
        if list(config.sweep) != list(trained.sweep):
            yield "sweep", list(config.sweep), list(trained.sweep)

    # Without a checkpoint, or with one of format 1, the metrics still tell the runs apart.
    # Those who need the whole file will name its damage.
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        runs = config.runs()
        for row in itertools.islice(read_metrics(folder), len(runs) + 1):
            if row["run"] >= len(runs):
                yield "seeds", config.seeds, "more runs"
            seed, point = runs[int(row["run"])]
            if row["seed"] != seed:
                yield "seed", config.seed, f"seed {row['seed']:.0f} in run {row['run']:.0f}"
            for name, value in point.items():
                if not math.isclose(row.get(name, math.nan), value, rel_tol=1e-6):
                    yield f"sweep.{name}", config.sweep[name], row.get(name, "nothing")
