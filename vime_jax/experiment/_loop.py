"""The host loop: compiled stretches of training, with metrics and checkpoints between them."""

import functools
import math
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from vime_jax.agents import Metrics
from vime_jax.config._experiment import ExperimentConfig
from vime_jax.experiment import _signals
from vime_jax.experiment._log import Callback, describe_broken
from vime_jax.experiment._policies import write_policies
from vime_jax.experiment._program import Program
from vime_jax.runs import _checkpoints, _processes, _storage
from vime_jax.runs._folder import resume_command
from vime_jax.runs._metrics_file import Rows, fill_in
from vime_jax.runs._toml import to_toml

# The bar's own rate would count evaluation, so the measured one is shown in the postfix.
_BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
# A compiled call cannot be interrupted, so this is about how long a signal waits.
_STRETCH_SECONDS = 1.0


class Loop:
    """An experiment in progress, from `checkpoint` or from the start."""

    def __init__(
        self, config: ExperimentConfig, program: Program, folder: Path, checkpoint: Path | None
    ) -> None:
        self._config, self._program, self._folder = config, program, folder
        self._runs = config.runs()
        self._layout = _storage.layout(program.state_shapes, config.run_count)
        if checkpoint is None:
            self.progress = _checkpoints.Progress([0.0] * len(self._runs), [0] * len(self._runs))
            self._state = program.init()
        else:
            self.progress, stored = _checkpoints.read_progress(checkpoint, self._layout)
            path = checkpoint / _checkpoints.STATE
            self._state = _storage.restore_state(path, program.state_shapes, stored)
        self._stretch, self._has_seen_outliers = 1, False

    @property
    def env_steps(self) -> int:
        return self.progress.iteration * self._config.num_envs

    @property
    def steps_per_second(self) -> float:
        return self.progress.timed_steps / (self.progress.timed_seconds or math.nan)

    def finish(self, log: Callback) -> None:
        """Train to the end, or save and raise `Stopped` when a signal asks for it."""
        config, saved_at = self._config, time.monotonic()
        bar = tqdm(
            total=config.iterations * config.num_envs,
            initial=self.env_steps,
            unit_scale=True,
            bar_format=_BAR_FORMAT,
            file=sys.stderr,
            disable=not _processes.is_first(),
        )
        with bar, _signals.deferred() as received:
            if self.progress.iteration == config.iterations:
                self._evaluate_where_stopped(log, bar)
            for stop, evaluates in self._schedule():
                while self.progress.iteration < stop:
                    metrics = self._advance(stop)
                    if self.progress.iteration == stop:
                        rows = self._record(metrics, evaluates, bar)
                        _processes.on_first(lambda: log(rows))  # noqa: B023
                    bar.update(self.env_steps - bar.n)

                    is_due = time.monotonic() - saved_at >= config.checkpoint_seconds
                    self._stretch, number, due = _processes.largest(
                        self._stretch, max(received, default=0), is_due
                    )
                    is_done = self.progress.iteration == config.iterations
                    if due or number or is_done:
                        self._save()
                        saved_at = time.monotonic()
                    if number and not is_done:
                        command = resume_command(self._folder)
                        message = f"saved at step {self.env_steps:,}; continue with {command}"
                        raise _signals.Stopped(message, number)

    def run_summaries(self) -> list[dict[str, Any]]:
        first_rewards = self._program.export(self._state)[2]
        returns, broken = self.progress.returns, self.progress.broken_episodes
        return [
            {
                "seed": seed,
                "settings": point,
                "env_steps": self.env_steps,
                "eval_return": returns[run],
                "broken_episodes": broken[run],
                "first_reward_step": first_rewards[run].item() or None,
                "invalid_steps": self.progress.invalid_steps[run],
                "diverged": returns[run] is None and not broken[run],
            }
            | ({"coverage": self.progress.coverage[run]} if self.progress.coverage else {})
            for run, (seed, point) in enumerate(self._runs)
        ]

    def _schedule(self) -> Iterator[tuple[int, bool]]:
        """The iteration of each row of metrics, and whether to evaluate there.

        The warm-up has a row of its own, which keeps it out of the measured speed.
        """
        config, warmup = self._config, self._program.agent.warmup_iterations
        learning = config.iterations - warmup
        points = min(config.log_points, learning)
        yield warmup, False
        for point in range(1, points + 1):
            evaluates = point % config.eval_every == 0 or point == points
            yield warmup + learning * point // points, evaluates

    def _evaluate_where_stopped(self, log: Callback, bar: tqdm) -> None:
        """The run ends where it was stopped, which need not be where it was last evaluated."""
        self._state, metrics = self._program.run(self._state, 0, reset=True)
        rows = self._record(metrics, True, bar)
        _processes.on_first(lambda: fill_in(self._folder, rows, "eval_return") or log(rows))

    def _advance(self, stop: int) -> Metrics:
        progress = self.progress
        count = min(self._stretch, stop - progress.iteration)
        started = time.perf_counter()
        self._state, metrics = self._program.run(
            self._state, count, reset=progress.iteration + count == stop
        )
        seconds = time.perf_counter() - started
        self._stretch = max(1, int(_STRETCH_SECONDS * count / seconds))
        progress.iteration += count
        if stop > self._program.agent.warmup_iterations:
            progress.timed_steps += count * self._config.num_envs * len(self._runs)
            progress.timed_seconds += seconds
        return metrics

    def _record(self, metrics: Metrics, evaluates: bool, bar: tqdm) -> Rows:
        progress = self.progress
        progress.invalid_steps = np.add(progress.invalid_steps, metrics.invalid_steps).tolist()
        if self._config.counts_coverage:
            progress.coverage = metrics.diagnostics["coverage"].tolist()
        self._tell_of_outliers(metrics)
        returns = np.full(len(self._runs), np.nan)
        if evaluates:
            returns = self._evaluate()
            finite = np.isfinite(returns)
            mean = returns[finite].mean() if finite.any() else math.nan
            status = f"return {mean:.4g}, {self.steps_per_second:,.0f} steps/s"
            bar.set_postfix_str(status, refresh=False)

        columns = {"eval_return": returns} | metrics._asdict() | metrics.diagnostics
        del columns["diagnostics"]
        return [
            {"run": run, "seed": seed, **point, "env_steps": self.env_steps}
            | {name: values[run].item() for name, values in columns.items()}
            for run, (seed, point) in enumerate(self._runs)
        ]

    def _tell_of_outliers(self, metrics: Metrics) -> None:
        counts = [metrics.diagnostics.get(name, 0) for name in ("outliers", "bonus_outliers")]
        if not self._has_seen_outliers and any(np.any(count > 0) for count in counts):
            self._has_seen_outliers = True
            warnings.warn(
                f"by step {self.env_steps:,}, an observation or a reward was far outside its usual "
                "scale; metrics.csv counts such outliers",
                stacklevel=2,
            )

    def _evaluate(self) -> np.ndarray:
        progress = self.progress
        returns, broken = self._program.evaluate(self._state)
        diverged = np.flatnonzero(~np.isfinite(returns) & (broken == 0))
        if new := [run for run in diverged if progress.returns[run] is not None]:
            message = f"{len(new)} run(s) diverged by step {self.env_steps:,}, first run {new[0]}"
            warnings.warn(message, stacklevel=2)
        if broken.any() and not any(progress.broken_episodes):
            warnings.warn(
                f"at step {self.env_steps:,}, {describe_broken(broken.sum())}", stacklevel=2
            )
        progress.returns = [value if math.isfinite(value) else None for value in returns.tolist()]
        progress.broken_episodes = broken.tolist()
        return returns

    def _save(self) -> None:
        policies, visited, _ = self._program.export(self._state)

        def write(checkpoint: Path) -> None:
            _storage.save_state(checkpoint / _checkpoints.STATE, self._state)
            _processes.on_first(lambda: write_policies(checkpoint, policies))
            for name, array in visited.items():
                _processes.on_first(functools.partial(np.save, checkpoint / name, array))

        _checkpoints.save(
            self._folder, self.env_steps, self.progress, self._layout, to_toml(self._config), write
        )
