"""`vime-jax bench`: throughput on this machine, as a table, JSON and a plot."""

import dataclasses
import functools
import platform
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vime_jax._settings import setting, unknown, validate

PARTS = ("gain", "elbo", "envs", "sac", "sac-vime")
_BUFFER, _FORMAT = 131_072, 1
_ROW = "{:9}{:>8}{:>6}{:>6}{:>9}{:>7}{:>13}{:>25}{:>10}"
_HEADER = ("part", "envs", "runs", "width", "updates", "batch", "per second", "range", "compile")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BenchConfig:
    """Each list is varied alone, with the other two at their first value."""

    env: str = setting("Pendulum-v1", "The environment.")
    num_envs: tuple[int, ...] = setting(
        (16, 1, 256, 4096, 65_536), "Environment counts, and the model's batch sizes.", at_least=1
    )
    runs: tuple[int, ...] = setting((1, 8, 64), "Counts of runs trained together.", at_least=1)
    widths: tuple[int, ...] = setting((64, 256), "Widths of the two hidden layers.", at_least=1)
    batch_size: int = setting(256, "SAC's transitions per update.", at_least=1)
    updates_per_step: int = setting(1, "SAC's updates per vector step.", at_least=1)
    rounds: int = setting(5, "Timings of each case.", at_least=1)
    seconds: float = setting(0.4, "Length of each timing.", above=0)
    out: str | None = setting(None, "A new or empty folder for the results. Auto: one in runs/.")

    def __post_init__(self) -> None:
        validate(self)
        for name in ("num_envs", "runs", "widths"):
            if not getattr(self, name):
                raise ValueError(f"{name} needs at least one value")


def bench(parts: tuple[str, ...] = PARTS, **settings: Any) -> None:
    # These load gymnax and Matplotlib, which --help should not wait for.
    from vime_jax import envs
    from vime_jax.bench import _timing
    from vime_jax.report import _figures
    from vime_jax.runs import _folder

    config = BenchConfig(**settings)
    for part in set(parts) - set(PARTS):
        raise unknown("part", part, PARTS)
    envs.make(config.env)
    folder = _folder.new_folder(config.out, "bench")
    folder.mkdir(parents=True, exist_ok=True)
    machine = _timing.machine() | {"system": platform.platform()}
    print(f"jax {machine['jax']} on one {machine['device']} device; {config.env}.")
    print("Per second: transitions for gain and elbo, else environment steps over all runs.")
    print(_ROW.format(*_HEADER))

    rows = []
    for row, build in _cases(config, parts):
        try:
            timer = _timing.Timer(build())
        except MemoryError as error:
            row["skipped"] = str(error)
        else:
            rates = [timer.rate(config.seconds) for _ in range(config.rounds)]
            row |= {"per_second": np.median(rates), "rates": rates, "bytes": timer.bytes}
            row["compile_seconds"] = timer.compile_seconds
            del timer
        rows.append(row)
        print(_line(row), flush=True)
        # Written after each case, so that an interrupted benchmark keeps what it measured.
        content = {"format": _FORMAT, "machine": machine, "env": config.env, "results": rows}
        _folder.write_json(folder / "bench.json", content)
    measured = [row for row in rows if "rates" in row]
    if measured:
        _figures.throughput(measured).savefig(folder / "bench.png", dpi=_figures.DPI)
    print(f"Results are in {folder}.")


def _cases(
    config: BenchConfig, parts: tuple[str, ...]
) -> Iterator[tuple[dict[str, Any], Callable[[], Any]]]:
    from vime_jax.bench import _workloads

    counts, runs, widths = config.num_envs, config.runs, config.widths
    points = [(count, runs[0], widths[0]) for count in sorted(counts)]
    points += [(counts[0], each, widths[0]) for each in runs]
    points += [(counts[0], runs[0], width) for width in widths]
    for part in (part for part in PARTS if part in parts):
        if part in ("gain", "elbo"):
            sizes = [(n, widths[0]) for n in sorted(counts)] + [(max(counts), w) for w in widths]
            for batch, width in dict.fromkeys(sizes):
                row = {"part": part, "width": width, "batch_size": batch}
                yield row, functools.partial(getattr(_workloads, part), batch, width)
        elif part == "envs":
            for count in sorted(set(counts)):
                row = {"part": part, "num_envs": count, "updates_per_step": 0}
                yield row, functools.partial(_workloads.environments, config.env, count)
        else:
            for count, seeds, width in dict.fromkeys(points):
                row = {"part": part, "num_envs": count, "runs": seeds, "width": width}
                row |= {"updates_per_step": config.updates_per_step}
                row |= {"batch_size": config.batch_size}
                yield row, functools.partial(_workloads.training, _settings(config.env, row))


def _settings(env: str, row: dict[str, Any]) -> dict[str, Any]:
    return {
        "env": env,
        "bonus": "none" if row["part"] == "sac" else "vime",
        "num_envs": row["num_envs"],
        "seeds": row["runs"],
        "sac.hidden_sizes": [row["width"]] * 2,
        "sac.batch_size": row["batch_size"],
        "sac.updates_per_step": row["updates_per_step"],
        "sac.buffer_size": max(_BUFFER, 16 * row["num_envs"], row["batch_size"]),
    }


def _line(row: dict[str, Any]) -> str:
    names = ("num_envs", "runs", "width", "updates_per_step", "batch_size")
    cells = [row["part"], *(f"{row[name]:,}" if name in row else "" for name in names)]
    if "skipped" in row:
        return _ROW.format(*cells, "skipped", row["skipped"], "")
    spread = f"{min(row['rates']):,.0f} to {max(row['rates']):,.0f}"
    return _ROW.format(
        *cells, f"{row['per_second']:,.0f}", spread, f"{row['compile_seconds']:.1f} s"
    )
