"""Which task and method each run stands for, and its score beside the others on that task."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vime_jax.config._experiment import describe_point, flatten
from vime_jax.report._results import Group

_OF_THE_TASK = ("noisy_tv", "reward_free", "env_args", "env_params")
# These have a place of their own in a name, or do not tell methods apart.
_UNLISTED = ("task", "env", "method", "agent", "bonus", "seed", "seeds")


class Entry(NamedTuple):
    """A group's seeds. Their `results` are returns, or if `reward_free` cells, and may be NaN."""

    task: str
    method: str
    group: Group
    results: np.ndarray
    scores: np.ndarray


class Comparison(NamedTuple):
    """The finished runs. `scores` has an array for each of `tasks`: those that all methods ran."""

    tasks: list[str]
    scores: dict[str, list[np.ndarray]]


def measure(group: Group) -> str:
    return (
        "coverage" if group.config.reward_free and group.config.counts_coverage else "eval_return"
    )


def entries(groups: Sequence[Group]) -> list[Entry]:
    names = _names(groups)
    results = [group.finals(measure(group)) for group in groups]
    by_task = collections.defaultdict(list)
    for (task, _), group, values in zip(names, groups, results, strict=True):
        by_task[task].append((group, values))
    bounds = {task: _bounds(members) for task, members in by_task.items()}
    return [
        Entry(task, method, group, values, _scores(group, values, *bounds[task]))
        for (task, method), group, values in zip(names, groups, results, strict=True)
    ]


def pooled(found: Sequence[Entry], field: str) -> dict[tuple[str, str], np.ndarray]:
    """The "results" or the "scores" of each task and method whose groups are all finished."""
    members = collections.defaultdict(list)
    for entry in found:
        members[entry.task, entry.method].append(entry)
    return {
        pair: np.hstack([getattr(entry, field) for entry in each])
        for pair, each in members.items()
        if all(entry.group.summaries for entry in each)
    }


def compare(found: Sequence[Entry]) -> Comparison | None:
    """None, unless there are several methods or tasks to set side by side."""
    scores = pooled(found, "scores")
    tasks, methods = (list(dict.fromkeys(pair[side] for pair in scores)) for side in (0, 1))
    shared = [task for task in tasks if all((task, method) in scores for method in methods)]
    if len(shared) * len(methods) < 2:
        return None
    return Comparison(shared, {m: [scores[task, m] for task in shared] for m in methods})


def _names(groups: Sequence[Group]) -> list[tuple[str, str]]:
    """Folders that differ only in their seeds share a name. Any others keep theirs apart."""
    has_agents = len({group.config.agent for group in groups}) > 1
    names = list(zip(_tasks(groups), (_method(g, has_agents) for g in groups), strict=True))
    kinds = collections.defaultdict(set)
    for name, group in zip(names, groups, strict=True):
        kinds[name].add(repr(dataclasses.replace(group.config, seed=0, seeds=1, sweep={})))
    return [
        (task, group.label if len(kinds[task, method]) > 1 else method)
        for (task, method), group in zip(names, groups, strict=True)
    ]


def _tasks(groups: Sequence[Group]) -> list[str]:
    """A task's name, and those of its settings that differ among the groups of that name."""
    pairs = [(g.in_study.get("task", g.config.env), _task_settings(g)) for g in groups]
    shared: dict[str, dict[str, Any]] = {}
    for name, own in pairs:
        common = shared.get(name, own)
        shared[name] = {key: value for key, value in common.items() if own.get(key) == value}
    return [
        _joined(name, {key: value for key, value in own.items() if key not in shared[name]})
        for name, own in pairs
    ]


def _task_settings(group: Group) -> dict[str, Any]:
    given = flatten({name: getattr(group.config, name) for name in _OF_THE_TASK})
    return given | {name: value for name, value in group.point.items() if _is_of_the_task(name)}


def _is_of_the_task(setting: str) -> bool:
    return setting.partition(".")[0] in _OF_THE_TASK


def _method(group: Group, has_agents: bool) -> str:
    config = group.config
    name = f"{config.agent}, {config.bonus}" if has_agents else config.bonus
    if method := group.in_study.get("method"):
        swept = (group.in_study[key] for key in ("agent", "bonus") if key in group.in_study)
        name = ", ".join([method, *swept])
    point = (group.in_study | group.point).items()
    return _joined(name, {k: v for k, v in point if k not in _UNLISTED and not _is_of_the_task(k)})


def _joined(name: str, point: dict[str, Any]) -> str:
    return f"{name}, {describe_point(point)}" if point else name


def _bounds(members: list[tuple[Group, np.ndarray]]) -> tuple[float, float]:
    """The results that score 0 and 1 on one task."""
    values = np.array([value for group, each in members if group.summaries for value in each])
    values = values[np.isfinite(values)]
    lows = [group.config.min_score for group, _ in members if group.config.min_score is not None]
    highs = [group.config.max_score for group, _ in members if group.config.max_score is not None]
    low = min(lows or values.tolist(), default=np.nan)
    high = max(highs or values.tolist(), default=np.nan)
    if high > low:
        return low, high
    # The results give no range. A bound that was set keeps its score, and otherwise all score half.
    low = low if lows else high - (1 if highs else 0.5)
    return low, low + 1


def _scores(group: Group, results: np.ndarray, low: float, high: float) -> np.ndarray:
    """A finished run without a result scores 0: leaving it out would flatter its method."""
    if not group.summaries:
        return np.full_like(results, np.nan)
    return np.where(np.isfinite(results), (results - low) / (high - low), 0)
