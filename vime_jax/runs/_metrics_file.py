"""metrics.csv: adding to it, and reading it without taking damage for data."""

import csv
import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from vime_jax.runs import _folder

Rows = list[dict[str, float]]

_KEYS = ("run", "seed", "env_steps")


def append_metrics(folder: Path, rows: Rows) -> None:
    """Add rows. A value that does not exist, NaN or −inf in memory, is an empty cell."""
    path = folder / _folder.METRICS
    # A spreadsheet may have moved the columns, so they follow the file's own header.
    columns = next(_read_cells(path), rows[0])
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(columns), extrasaction="ignore")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
        # A checkpoint must never be on the disk without the rows that came before it.
        _folder.sync(file)


def read_metrics(folder: Path) -> Iterator[dict[str, float]]:
    """Each row. Warns of a last one that was cut short, and refuses any other damage."""
    return map(_numbers, _read_cells(folder / _folder.METRICS))


def rewind_metrics(folder: Path, env_steps: int) -> None:
    """Drop the rows after `env_steps`, which the resumed run is about to write again."""
    rows = _read_cells(folder / _folder.METRICS)
    _rewrite(folder, (row for row in rows if float(row["env_steps"]) <= env_steps))


def fill_in(folder: Path, rows: Rows, column: str) -> bool:
    """Copy `column` of `rows`, which share a step, into the file. False if it has no such rows."""
    found = []

    def filled(row: dict[str, str]) -> dict[str, str]:
        if float(row["env_steps"]) != rows[0]["env_steps"]:
            return row
        found.append(row)
        return row | {column: _cell(rows[int(float(row["run"]))][column])}

    _rewrite(folder, map(filled, _read_cells(folder / _folder.METRICS)))
    return bool(found)


def _rewrite(folder: Path, rows: Iterable[dict[str, str]]) -> None:
    with _folder.replacing(folder / _folder.METRICS) as file:
        writer = csv.writer(file)
        for index, row in enumerate(rows):
            writer.writerows([row, row.values()] if index == 0 else [row.values()])


def _read_cells(path: Path) -> Iterator[dict[str, str]]:
    if not path.exists():
        return
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            yield from _checked_rows(path, file)
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not CSV in UTF-8: {error}") from error


def _checked_rows(path: Path, lines: Iterator[str]) -> Iterator[dict[str, str]]:
    header: list[str] = []
    for number, line in enumerate(lines, 1):
        cells, is_open = next(csv.reader([line])), not line.endswith(("\n", "\r"))
        if not any(cell.strip() for cell in cells):
            continue
        if is_open and (not header or len(cells) < len(header)):
            warnings.warn(f"{path} is cut short in line {number}, which is left out", stacklevel=2)
        elif not header:
            header = [cell.strip() for cell in cells]
            if not set(_KEYS) <= set(header):
                raise ValueError(f"{path} needs the columns {', '.join(_KEYS)}, between commas")
        elif len(cells) != len(header):
            raise ValueError(f"{path} has {len(cells)} cells in line {number}, not {len(header)}")
        else:
            if is_open:
                warnings.warn(f"{path} has no line end, so its last cell may be cut", stacklevel=2)
            row = {name: cell.strip() for name, cell in zip(header, cells, strict=True)}
            try:
                values = _numbers(row)
                if not all(values[key] >= 0 and values[key].is_integer() for key in _KEYS):
                    raise ValueError(f"{', '.join(_KEYS)} must be whole numbers")
            except ValueError as error:
                raise ValueError(f"{path}, line {number}: {error}") from error
            yield row


def _numbers(row: dict[str, str]) -> dict[str, float]:
    return {name: float(cell or "nan") for name, cell in row.items()}


def _cell(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return "" if math.isnan(value) or value == -math.inf else f"{value:.7g}"
