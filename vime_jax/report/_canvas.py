"""What every figure is drawn with: panels, curves, colours, legends and literal text."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

_MAX_LEGEND = 20


def color_of(index: int, count: int) -> Any:
    return matplotlib.colormaps["turbo"](index / count) if count > 10 else f"C{index}"


def draw_curve(axes: Axes, curve: np.ndarray, label: str, color: Any, width: float) -> None:
    steps, middle, low, high = curve
    if steps.size:
        style = ".-" if steps.size <= 25 else "-"
        axes.plot(steps, middle, style, label=literal(label), color=color, lw=width)
        if (high > low).any():
            axes.fill_between(steps, low, high, color=color, alpha=0.15, lw=0)
    axes.set_xlabel("environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def panels(count: int, size: tuple[float, float] = (4.2, 3.4)) -> tuple[Figure, list[Axes]]:
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(size[0] * columns, 6), size[1] * rows), layout="constrained")
    made = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in made:
        axes.grid(alpha=0.3)
    return figure, made


def add_legend(figure: Figure, drawn: Sequence[Axes]) -> None:
    lines = {str(line.get_label()): line for axes in drawn for line in axes.lines}
    if 0 < len(lines) <= _MAX_LEGEND:
        width, height = figure.get_size_inches()
        columns = max(1, min(len(lines), int(width / (0.7 + 0.075 * max(map(len, lines))))))
        figure.set_size_inches(width, height + 0.25 * math.ceil(len(lines) / columns))
        figure.legend(
            lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False
        )


def literal(text: str) -> str:
    """`text` as Matplotlib will show it unchanged: not as maths, and not hidden for a first `_`."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped
