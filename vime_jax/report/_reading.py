"""All that a report shows of run folders and studies, as groups of seeds."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vime_jax.config._experiment import ExperimentConfig, describe_point
from vime_jax.report._figures import DIAGNOSTICS, RETURNS
from vime_jax.report._results import Group, read_groups
from vime_jax.runs import _checkpoints, _folder, _stored, _study_folder


def read_all(folders: Sequence[_folder.PathLike]) -> list[Group]:
    paths = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    root, groups = os.path.commonpath([path.parent for path in paths]), []
    for path in paths:
        name = path.relative_to(root).as_posix()
        if _study_folder.is_study(path):
            groups += _read_study(path, name if len(paths) > 1 else "")
        # A shell's * may name a study's folders beside the study.
        elif not (path.parent in paths and _study_folder.is_study(path.parent)):
            groups += _read(*_stored.open_run(path), name)
    return groups


def _read_study(folder: Path, name: str) -> list[Group]:
    groups, waiting = [], []
    for planned in _study_folder.read_plan(folder):
        config = _stored.open_run(planned.folder)[1] if planned.has_begun else planned.config
        # These two are in a section's heading.
        point = {k: v for k, v in planned.point.items() if k not in ("task", "env")}
        parts = (name, point.pop("method", None), describe_point(point))
        for group in _read(planned.folder, config, ", ".join(filter(None, parts)) or config.bonus):
            group.in_study, group.first_run = planned.point, planned.first_run
            groups.append(group)
        if failure := planned.failure():
            warnings.warn(f"{planned.folder.name} failed: {failure}", stacklevel=2)
        elif not planned.has_begun:
            waiting.append(planned.folder.name)
    if waiting:
        warnings.warn(f"{len(waiting)} group(s) have not begun, first {waiting[0]}", stacklevel=2)
    return groups


def _read(folder: Path, config: ExperimentConfig, name: str) -> list[Group]:
    groups = read_groups(folder, config, name, [*RETURNS, *DIAGNOSTICS])
    checkpoint = _checkpoints.newest(folder, with_state=False)
    visited = np.load(checkpoint / _checkpoints.VISITED) if checkpoint else None
    maps = None
    if checkpoint and (checkpoint / _checkpoints.VISIT_MAP).exists():
        maps = np.load(checkpoint / _checkpoints.VISIT_MAP)
    summary, feature_names = _stored.read_summary(folder, config), _stored.read_features(folder)
    runs = summary["runs"] if summary else []
    if runs and groups[0].steps.max(initial=0) < runs[0]["env_steps"]:
        message = f"{folder / _folder.METRICS} ends before step {runs[0]['env_steps']:,}"
        warnings.warn(f"{message}, where the experiment finished", stacklevel=2)
    for group in groups:
        group.visited = None if visited is None else visited[group.runs]
        group.visit_map = None if maps is None else maps[group.runs].sum(axis=0)
        group.feature_names = feature_names
        # While a run is being extended, its summary describes an earlier end.
        group.summaries = [run for run in runs[group.runs] if run["env_steps"] >= config.steps]
    return groups
