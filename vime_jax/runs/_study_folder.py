"""A study's folder: its plan, and a run folder for each of its groups."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vime_jax._settings import number
from vime_jax.config._experiment import ExperimentConfig, resolve
from vime_jax.config._study import Group
from vime_jax.runs import _folder, _stored
from vime_jax.runs._toml import FORMAT, check_format, parse_settings, to_toml

# Why a group's last attempt failed. A job on a cluster has no other way to say it.
FAILURE = "failure.txt"


class Planned(NamedTuple):
    """A group, with its run folder and the number of its first run within the study."""

    folder: Path
    point: dict[str, Any]
    config: ExperimentConfig
    first_run: int

    @property
    def name(self) -> str:
        return self.folder.name.partition("-")[2]

    @property
    def has_begun(self) -> bool:
        return (self.folder / _folder.CONFIG).exists()

    def failure(self) -> str | None:
        file = self.folder / FAILURE
        return file.read_text(encoding="utf-8") if file.exists() else None

    def summary(self) -> dict[str, Any] | None:
        """None, unless it has taken all of its steps."""
        summary = _stored.read_summary(self.folder, self.config)
        return summary if summary and summary["runs"][0]["env_steps"] >= self.config.steps else None


def is_study(folder: _folder.PathLike) -> bool:
    return (Path(folder).expanduser() / _folder.PLAN).exists()


@contextlib.contextmanager
def claim(out: str | None, groups: list[Group]) -> Iterator[Path]:
    """A new, locked folder with the plan, from which alone the study can be resumed."""
    plan = _plan(groups)
    folder, _ = _folder.make_folder(out, "study")
    with _folder.locked(folder):
        _folder.new_folder(folder, "")
        _folder.write_json(folder / _folder.PLAN, plan)
        yield folder


def replan(folder: Path, groups: list[Group]) -> None:
    _folder.write_json(folder / _folder.PLAN, _plan(groups))


def read_plan(folder: _folder.PathLike) -> list[Planned]:
    path = Path(folder).expanduser() / _folder.PLAN
    plan, planned, first_run = _folder.read_json(path), [], 0
    try:
        check_format(plan["format"], path)
        for entry in plan["groups"]:
            config = resolve(parse_settings(entry["config"], path))
            place = path.parent / Path(entry["folder"]).name
            planned.append(Planned(place, dict(entry["point"]), config, first_run))
            first_run += config.run_count
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a study's plan: {error!r}") from error
    return planned


def begin(group: Planned) -> None:
    """Give a group its run folder, if it has none, and forget how its last attempt failed."""
    (group.folder / FAILURE).unlink(missing_ok=True)
    if not group.has_begun:
        group.folder.mkdir(exist_ok=True)
        _folder.write_text(group.folder / _folder.CONFIG, to_toml(group.config))


def locate(folder: _folder.PathLike, run: int) -> tuple[Path, int]:
    """The run folder that holds a `run` of a study or a run folder, and its number in there."""
    if not is_study(folder):
        path, config = _stored.open_run(folder)
        return path, number("run", run, int, at_least=0, below=config.run_count)
    plan = read_plan(folder)
    run = number("run", run, int, at_least=0, below=sum(each.config.run_count for each in plan))
    group = next(group for group in reversed(plan) if group.first_run <= run)
    if not group.has_begun:
        raise ValueError(
            f"run {run} of {folder} has not begun; vime-jax resume continues the study"
        )
    return group.folder, run - group.first_run


def _plan(groups: list[Group]) -> dict[str, Any]:
    digits = len(str(len(groups) - 1))
    entries = [
        {
            "folder": f"{index:0{digits}}-{group.name}",
            "point": group.point,
            "config": to_toml(group.config),
        }
        for index, group in enumerate(groups)
    ]
    return {"format": FORMAT, "groups": entries}
