"""Running a study's groups in turn, so that one's failure does not stop the others."""

import contextlib
import dataclasses
import fnmatch
import gc
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from vime_jax._errors import describe
from vime_jax._settings import unknown
from vime_jax.config._experiment import ExperimentConfig, resolve
from vime_jax.config._study import Group
from vime_jax.experiment import _signals, _slurm, _train
from vime_jax.experiment._log import Callback
from vime_jax.runs import _folder, _study_folder
from vime_jax.runs._metrics_file import Rows
from vime_jax.runs._study_folder import Planned
from vime_jax.runs._toml import FORMAT

Patterns = str | Sequence[str]

# These are for the study as a whole, and not for its groups.
_OF_THE_STUDY = ("out", "submit", "slurm")


def start(
    groups: list[Group], given: dict[str, Any], only: Patterns, callback: Callback | None
) -> _train.Result:
    machine = groups[0].config
    _check(machine, [group.name for group in groups], only)
    with _study_folder.claim(machine.out, groups) as folder:
        return _complete(folder, machine, given, only, callback)


def go_on(
    folder: Path, given: dict[str, Any], only: Patterns, callback: Callback | None
) -> _train.Result:
    machine, plan = resolve(given), _study_folder.read_plan(folder)
    _check(machine, [group.name for group in plan], only)
    with _folder.locked(folder):
        if "steps" in given:
            if machine.steps < (longest := max(group.config.steps for group in plan)):
                raise ValueError(f"steps must be at least the {longest:,} that {folder} is to take")
            # In the plan, the new total outlives a kill that comes before a group's turn.
            longer = [dataclasses.replace(group.config, steps=machine.steps) for group in plan]
            _study_folder.replan(folder, list(map(Group, (group.point for group in plan), longer)))
        return _complete(folder, machine, given, only, callback)


def attempt(group: Planned, given: dict[str, Any], callback: Callback | None = None) -> None:
    """Train a group to its end, or leave in its folder why that failed."""

    def pass_on(rows: Rows) -> None:
        if callback:
            callback([row | group.point | {"run": group.first_run + row["run"]} for row in rows])

    _study_folder.begin(group)
    settings = {k: v for k, v in given.items() if k.partition(".")[0] not in _OF_THE_STUDY}
    try:
        _train.go_on(group.folder, settings | {"steps": group.config.steps}, pass_on)
    except Exception as error:
        is_ours = isinstance(error, ValueError | OSError)
        cause = str(error) if is_ours else f"{type(error).__name__}: {describe(error)}"
        with contextlib.suppress(OSError):
            (group.folder / _study_folder.FAILURE).write_text(cause, encoding="utf-8")
        warnings.warn(f"{group.folder} failed: {cause}", stacklevel=2)


def matches(name: str, only: Patterns) -> bool:
    patterns = [only] if isinstance(only, str) else only
    return not patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _check(machine: ExperimentConfig, names: list[str], only: Patterns) -> None:
    if machine.cluster.detect or machine.cluster.coordinator:
        raise ValueError("a study's groups each train in one process; spread them with submit")
    for pattern in [only] if isinstance(only, str) else only:
        if not any(matches(name, pattern) for name in names):
            raise unknown("group", pattern, names)
    if machine.submit != "no":
        _slurm.check(machine.submit)


def _complete(
    folder: Path,
    machine: ExperimentConfig,
    given: dict[str, Any],
    only: Patterns,
    callback: Callback | None,
) -> _train.Result:
    plan = _study_folder.read_plan(folder)
    due = [group for group in plan if matches(group.name, only) and not _finished(group)]
    try:
        if due and machine.submit != "no":
            _slurm.submit(folder, machine, attempt, due, given)
        else:
            _attempt_in_turn(due, given, callback)
    except KeyboardInterrupt as stop:
        message = f"continue with {_folder.resume_command(folder)}"
        raise _signals.Stopped(message, getattr(stop, "number", 2)) from None
    summary = _summary(plan)
    _folder.write_json(folder / _folder.SUMMARY, summary)
    return _train.Result(folder, summary)


def _attempt_in_turn(due: list[Planned], given: dict[str, Any], callback: Callback | None) -> None:
    with _signals.overheard() as received:
        for position, group in enumerate(due, 1):
            if received:  # The group before finished or failed before it could stop.
                raise _signals.Stopped(f"before {group.name}", received[0])
            print(f"Group {position} of {len(due)}: {group.name}", file=sys.stderr)
            attempt(group, given, callback)
            # The next group needs the memory of this one's state and programs.
            jax.clear_caches()
            gc.collect()


def _finished(group: Planned) -> dict[str, Any] | None:
    """Its summary. One that is damaged counts as none, and training on will name the damage."""
    try:
        return group.summary()
    except ValueError:
        return None


def _summary(plan: list[Planned]) -> dict[str, Any]:
    runs, groups, steps, seconds, compiling = [], [], 0.0, 0.0, 0.0
    for group in plan:
        summary = _finished(group)
        entry = {"folder": group.folder.name, "settings": group.point, "finished": bool(summary)}
        groups.append(entry | {"failure": None if summary else group.failure()})
        if summary:
            for number, run in enumerate(summary["runs"], group.first_run):
                runs.append({"run": number} | run | {"settings": group.point | run["settings"]})
                steps += run["env_steps"]
                seconds += run["env_steps"] / summary["steps_per_second"]
            compiling += summary["compile_seconds"]
    speed = {"steps_per_second": steps / seconds if runs else 0, "compile_seconds": compiling}
    return {"format": FORMAT} | speed | {"runs": runs, "groups": groups}
