"""Metrics as training goes, for TensorBoard and the user's callback."""

import collections
import contextlib
import math
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vime_jax.config._experiment import ExperimentConfig
from vime_jax.runs._metrics_file import Rows

Callback = Callable[[Rows], object]


def describe_broken(episodes: int) -> str:
    return f"{episodes:,} evaluation episode(s) were not finite or did not end, and were left out"


def tensorboard_writer() -> Any:
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise ValueError(
            'tensorboard needs its extra: run pip install ".[tensorboard]" in a clone'
        ) from error
    return SummaryWriter


@contextlib.contextmanager
def tensorboard(folder: Path, config: ExperimentConfig, env_steps: int) -> Iterator[Callback]:
    """A callback that logs each metric's mean over the seeds, for each point of the sweep."""

    def log(rows: Rows) -> None:
        values = collections.defaultdict(list)
        for row in rows:
            point = "".join(f"/{name}_{row[name]:g}" for name in config.sweep)
            for name in row.keys() - {"run", "seed", "env_steps", *config.sweep}:
                if math.isfinite(row[name]):
                    values[name + point].append(row[name])
        for tag, seeds in values.items():
            writer.add_scalar(tag, statistics.fmean(seeds), rows[0]["env_steps"])
        writer.flush()

    with tensorboard_writer()(str(folder / "tensorboard"), purge_step=env_steps + 1) as writer:
        yield log
