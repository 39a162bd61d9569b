"""Training the runs of one program into a run folder."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax

from vime_jax.config._experiment import (
    LOCAL,
    ExperimentConfig,
    resolve,
)
from vime_jax.experiment import _cluster, _log, _signals
from vime_jax.experiment._cache import compile_cache
from vime_jax.runs import _checkpoints, _folder, _metrics_file, _processes, _stored
from vime_jax.runs._toml import FORMAT, read_settings, to_toml

_TITLES = {name: name.upper() for name in ("sac", "ppo", "vime", "rnd", "icm", "e3b")} | {
    "noveld": "NovelD",
    "prediction-error": "prediction error",
}


class Result(NamedTuple):
    """A finished experiment: its folder, and the content of its summary.json."""

    folder: Path
    summary: dict[str, Any]


def start(resolved: ExperimentConfig, callback: _log.Callback | None) -> Result:
    _cluster.join(resolved.cluster)
    if jax.process_count() > 1 and resolved.out is None:
        raise ValueError("with several processes, out must name a folder that all of them can see")

    with contextlib.ExitStack() as stack:
        claimed = []
        _processes.on_first(lambda: claimed.append(stack.enter_context(_folder.claim(resolved))))
        folder = claimed[0] if claimed else Path(resolved.out or "").expanduser()
        _processes.check_shared(folder)
        return _complete(resolved, folder, None, callback)


def go_on(
    folder: _folder.PathLike, given: dict[str, Any], callback: _log.Callback | None
) -> Result:
    """Continue a run folder, with the `given` settings in place of its own."""
    path, _ = _stored.open_run(folder)
    _folder.check_checkpoint_path(path)
    saved = read_settings(path / _folder.CONFIG)
    saved = {name: value for name, value in saved.items() if name.partition(".")[0] not in LOCAL}
    config = resolve(saved | given)
    _cluster.join(config.cluster)

    with contextlib.ExitStack() as stack:
        found: list[Path | None] = []
        _processes.on_first(lambda: stack.enter_context(_folder.locked(path)))
        _processes.check_shared(path)
        _processes.on_first(lambda: found.append(_checkpoints.newest(path, set_aside=True)))
        done = int(found[0].name) // config.num_envs if any(found) and found[0] else 0
        (done,) = _processes.largest(done)
        env_steps = done * config.num_envs
        _processes.on_first(lambda: _stored.protect_results(path, config, env_steps))
        if done == config.iterations and (summary := _stored.read_summary(path, config)):
            _processes.on_first(lambda: _folder.write_text(path / _folder.CONFIG, to_toml(config)))
            if summary["runs"][0]["env_steps"] == env_steps:
                return Result(path, summary)
        checkpoint = path / _folder.CHECKPOINTS / str(env_steps) if done else None
        return _complete(config, path, checkpoint, callback)


def title(config: ExperimentConfig) -> str:
    agent, bonus = (_TITLES.get(name, name) for name in (config.agent, config.bonus))
    if bonus == "none":
        return f"{config.env}, {agent} without a bonus"
    return f"{config.env}, {agent} with {bonus}"


def _complete(
    config: ExperimentConfig, folder: Path, checkpoint: Path | None, callback: _log.Callback | None
) -> Result:
    with _with_resume_hint(folder):
        # Loaded once the folder exists, so that a kill in these seconds can be resumed too.
        from vime_jax.experiment._loop import Loop
        from vime_jax.experiment._program import Program
        from vime_jax.experiment._task import Task

        task = Task(config)
        task.check()
        for name in task.unread_params():
            warnings.warn(f"env_params.{name} has no effect on {config.env}", stacklevel=3)
        if config.tensorboard:
            _log.tensorboard_writer()
        started = time.perf_counter()
        with compile_cache(config):
            _say(f"{title(config)}: compiling")
            program = Program(task)
        compile_seconds = time.perf_counter() - started
        _say(f"{config.run_count:,} run(s) in about {program.memory / 1e6:,.0f} MB, into {folder}")
        loop = Loop(config, program, folder, checkpoint)

        with contextlib.ExitStack() as stack:
            sinks: list[_log.Callback] = [lambda rows: _metrics_file.append_metrics(folder, rows)]

            def begin() -> None:
                _folder.mark_started(folder)
                _folder.write_text(folder / _folder.CONFIG, to_toml(config))
                names = task.feature_names(_checkpoints.VISITED_FEATURES)
                _folder.write_json(folder / _folder.FEATURES, {"names": names})
                _metrics_file.rewind_metrics(folder, loop.env_steps)
                if config.tensorboard:
                    sinks.append(
                        stack.enter_context(_log.tensorboard(folder, config, loop.env_steps))
                    )
                sinks.extend([callback] if callback else [])

            _processes.on_first(begin)
            loop.finish(lambda rows: [sink(rows) for sink in sinks])

        summary = {
            "format": FORMAT,
            "steps_per_second": loop.steps_per_second,
            "compile_seconds": compile_seconds,
            "runs": loop.run_summaries(),
        }
        from vime_jax.report._figures import plot_learning_curve

        # The summary comes last, since it marks the experiment as finished.
        _processes.on_first(lambda: plot_learning_curve(folder, config, title(config)))
        _processes.on_first(lambda: _folder.write_json(folder / _folder.SUMMARY, summary))
    return Result(folder, summary)


@contextlib.contextmanager
def _with_resume_hint(folder: Path) -> Iterator[None]:
    command = _folder.resume_command(folder)
    try:
        yield
    except _signals.Stopped:
        raise
    except KeyboardInterrupt:
        raise _signals.Stopped(f"continue with {command}", 2) from None
    except OSError as error:
        if not (folder / _folder.VERSIONS).exists():
            raise
        raise OSError(
            f"{error}. What {folder} held is intact; once that is mended, run {command}"
        ) from error


def _say(message: str) -> None:
    if _processes.is_first():
        print(message, file=sys.stderr)
