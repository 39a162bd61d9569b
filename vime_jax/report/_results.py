"""A run folder's metrics, grouped for comparison."""

import collections
import dataclasses
import math
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from vime_jax.config._experiment import ExperimentConfig, describe_point
from vime_jax.report._statistics import iqm_intervals
from vime_jax.runs import _folder
from vime_jax.runs._metrics_file import read_metrics


@dataclasses.dataclass
class Group:
    """The seeds of one folder at one point of its sweep.

    Attributes:
        name: The folder's.
        runs: Their positions among the folder's runs.
        metrics: For each metric, [steps, seeds]. NaN stands where there is no value.
        in_study: What sets the folder apart within its study, if it has one.
        first_run: The number of the folder's first run in that study.
    """

    name: str
    folder: Path
    config: ExperimentConfig
    point: dict[str, float]
    runs: slice
    steps: np.ndarray
    metrics: dict[str, np.ndarray]
    visited: np.ndarray | None = None
    visit_map: np.ndarray | None = None
    summaries: list[dict] = dataclasses.field(default_factory=list)
    feature_names: list[str] = dataclasses.field(default_factory=list)
    in_study: dict[str, Any] = dataclasses.field(default_factory=dict)
    first_run: int = 0

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.name, describe_point(self.point))))

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self.metrics[name]).any())

    def curve(self, name: str) -> np.ndarray:
        """Steps, the interquartile mean, and the ends of its interval: [4, points]."""
        points = np.vstack([self.steps, iqm_intervals(self.metrics[name])])
        return points[:, np.isfinite(points[1])]

    @property
    def final_step(self) -> float:
        """The step at which `finals` were measured, or 0."""
        if self.summaries:
            return self.summaries[0]["env_steps"]
        return self.steps[self._is_evaluated()].max(initial=0)

    def finals(self, name: str) -> np.ndarray:
        """Each seed's "eval_return" or "coverage" at the latest evaluation, or NaN."""
        if self.summaries:
            return np.array([run.get(name) for run in self.summaries], float)
        evaluated = self.metrics[name][self._is_evaluated()]
        return evaluated[-1] if len(evaluated) else np.full(self.config.seeds, np.nan)

    @property
    def final_returns(self) -> list[float]:
        """Those of the seeds that have one."""
        return [value for value in self.finals("eval_return").tolist() if math.isfinite(value)]

    def _is_evaluated(self) -> np.ndarray:
        return np.isfinite(self.metrics["eval_return"]).any(axis=1)


def read_groups(
    folder: Path, config: ExperimentConfig, name: str, metrics: Collection[str]
) -> list[Group]:
    steps, values = _whole_steps(folder, config, metrics)
    groups = []
    for index, (_, point) in enumerate(config.runs()[:: config.seeds]):
        runs = slice(index * config.seeds, (index + 1) * config.seeds)
        own = dict(zip(metrics, np.moveaxis(values[:, runs], -1, 0), strict=True))
        groups.append(Group(name, folder, config, point, runs, steps, own))
    return groups


def _whole_steps(
    folder: Path, config: ExperimentConfig, metrics: Collection[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The steps in order, and [steps, runs, metrics].

    A step that lacks a run is left out: a mean over some of the seeds would pass for one over all.
    """
    by_step = collections.defaultdict(list)
    for row in read_metrics(folder):
        by_step[row["env_steps"]].append([row["run"], *(row.get(m, math.nan) for m in metrics)])
    every_run = list(range(config.run_count))
    broken = {step for step, rows in by_step.items() if sorted(r[0] for r in rows) != every_run}
    if broken:
        warnings.warn(
            f"{folder / _folder.METRICS} does not have one row for each run at {len(broken)} "
            f"step(s), first {min(broken):,.0f}; those are left out",
            stacklevel=2,
        )
    steps = sorted(by_step.keys() - broken)
    values = np.array([sorted(by_step[step]) for step in steps])
    return np.array(steps), values.reshape(len(steps), config.run_count, 1 + len(metrics))[..., 1:]
