"""A study: settings that need several programs, divided into the groups that each serves."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from vime_jax.config._experiment import (
    FIELDS,
    LOCAL,
    NAMED,
    ExperimentConfig,
    check_swept_name,
    describe_value,
    flatten,
    may_be_traced,
    override,
    resolve,
    why_unused,
)

Settings = dict[str, Any]
# Whether an argument or an environment's parameter, by its dotted name, must be a whole number.
IsCount = Callable[[ExperimentConfig, str], bool]

_LONGEST_NAME = 80


class Group(NamedTuple):
    """Runs that share a program and a run folder.

    Attributes:
        point: What sets them apart from the other groups: settings, a "task" and a "method".
    """

    point: Settings
    config: ExperimentConfig

    @property
    def name(self) -> str:
        """For a folder. Two groups may have the same."""
        values = map(describe_value, self.point.values())
        name = "_".join(re.sub(r"[^\w.+-]+", "-", value) for value in values)
        return name[:_LONGEST_NAME] or "all"


def groups(saved: Settings, flags: Settings, is_count: IsCount) -> list[Group]:
    """Every task with every method at every point of the sweep. One program is one group.

    Flags override a method's table, which overrides a task's, which overrides the rest of the file.
    """
    named = {table: _named(table, (saved | flags).get(table)) for table in NAMED}
    saved, flags = ({k: v for k, v in each.items() if k not in NAMED} for each in (saved, flags))
    found: list[Group] = []
    for task, method in itertools.product(*named.values()):
        point, layers = task[0] | method[0], (task[1], method[1], flags)
        settings = saved
        for layer in layers:
            settings = override(settings, layer)
        found += _expand(point, settings, is_count)
    return found


def _named(table: str, entries: Any) -> list[tuple[Settings, Settings]]:
    """For each entry, its part of a point and its settings."""
    if entries is None:
        return [({}, {})]
    is_proper = isinstance(entries, Mapping) and entries
    if not is_proper or not all(isinstance(entry, Mapping) for entry in entries.values()):
        raise ValueError(f"{table} must hold named tables of settings, such as [{table}.NAME]")
    named = [({NAMED[table]: name}, flatten(entry)) for name, entry in entries.items()]
    for name in (name for _, settings in named for name in settings):
        if name.partition(".")[0] in (*LOCAL, *NAMED):
            raise ValueError(f"{name} belongs to the whole study, and not in [{table}]")
    return named


def _expand(point: Settings, settings: Settings, is_count: IsCount) -> list[Group]:
    sweep = {k.removeprefix("sweep."): v for k, v in settings.items() if k.startswith("sweep.")}
    sweep = {name: _checked_axis(name, values) for name, values in sweep.items()}
    fixed = {name: value for name, value in settings.items() if not name.startswith("sweep.")}
    static = {name: values for name, values in sweep.items() if not _are_rates(name, values)}
    found: dict[str, Group] = {}
    used: set[str] = set()
    for chosen in _grid(static):
        # A setting that a group has no use for must not make copies of it.
        base = resolve(_for_its_bonus(override(fixed, chosen), sweep))
        live = [name for name in sweep if not _is_idle(name, base, sweep)]
        counts = {
            name: sweep[name]
            for name in live
            if name not in (*static, *FIELDS)
            and all(isinstance(value, int) for value in sweep[name])
            and is_count(base, name)
        }
        traced = {f"sweep.{name}": sweep[name] for name in live if name not in static | counts}
        for more in _grid(counts):
            own = {name: value for name, value in (chosen | more).items() if name in live}
            config = resolve(_for_its_bonus(override(fixed, own), sweep) | traced)
            found.setdefault(repr(own), Group(point | own, config))
        used.update(live)
    for name in sweep:
        if name not in used and not point and (cause := why_unused(name, base)):
            raise ValueError(
                f"cannot sweep {name}: it has no effect with {cause} {getattr(base, cause)}"
            )
    return list(found.values())


def _grid(axes: Mapping[str, Any]) -> Iterator[Settings]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _checked_axis(name: str, values: Any) -> list[Any]:
    check_swept_name(name)
    if name.partition(".")[0] in LOCAL:
        raise ValueError(f"cannot sweep {name}, which belongs to the whole study")
    is_list = isinstance(values, list | tuple | range) or np.ndim(values) == 1
    if not is_list or not len(values):
        raise ValueError(f"sweep.{name} must be a list of values, got {values!r}")
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    if len(set(map(describe_value, plain))) < len(plain):
        raise ValueError(f"sweep.{name} repeats a value: {plain}")
    return plain


def _are_rates(name: str, values: Any) -> bool:
    is_other = (isinstance(value, str | bool | list | tuple | dict | None) for value in values)
    return may_be_traced(name) and not any(is_other)


def _is_idle(name: str, config: ExperimentConfig, sweep: Settings) -> bool:
    if name.startswith("bonus_args.") and _is_beside_your_own(config.bonus, sweep):
        return True
    return why_unused(name, config) is not None


def _for_its_bonus(settings: Settings, sweep: Settings) -> Settings:
    """Where your bonus is swept beside ours, `bonus_args` are meant for yours."""
    if not _is_beside_your_own(settings.get("bonus"), sweep):
        return settings
    return {name: value for name, value in settings.items() if not name.startswith("bonus_args.")}


def _is_beside_your_own(bonus: Any, sweep: Settings) -> bool:
    return ":" not in str(bonus) and any(":" in str(other) for other in sweep.get("bonus", ()))
