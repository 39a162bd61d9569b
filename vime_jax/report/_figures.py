"""The figures of a run folder, a report and the benchmark."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from vime_jax.config._experiment import ExperimentConfig
from vime_jax.report._canvas import add_legend, color_of, draw_curve, literal, panels
from vime_jax.report._results import Group, read_groups
from vime_jax.report._statistics import iqm_interval
from vime_jax.runs import _folder

DPI = 110
MEASURES = {"eval_return": "task return", "coverage": "cells reached"}
RETURNS = {
    "eval_return": "policy, evaluated",
    "episode_return": "policy, while training",
    "explorer_return": "explorer, while training",
}
# Each metric's title, and whether it spans orders of magnitude.
DIAGNOSTICS = {
    "coverage": (MEASURES["coverage"], False),
    "bonus": ("bonus of the steps learned from", False),
    "bonus_raw": ("raw score of fresh steps", True),
    "bonus_scale": ("scale of raw scores", True),
    "bonus_loss": ("model's loss", False),
    "bonus_kl": ("belief's KL to the prior", False),
    "q": ("Q", False),
    "critic_loss": ("critics' loss", True),
    "temperature": ("temperature", True),
    "entropy": ("entropy", False),
    "kl": ("policy's KL per rollout", True),
}
_MAX_MAPS = 12


def plot_learning_curve(folder: Path, config: ExperimentConfig, title: str) -> None:
    groups = read_groups(folder, config, "", RETURNS)
    figure, (axes,) = panels(1, size=(7.5, 4.4))
    if config.sweep:
        _draw_groups(axes, groups, "eval_return")
    else:
        for (name, label), color in zip(RETURNS.items(), ("C0", "C9", "C1"), strict=True):
            draw_curve(
                axes, groups[0].curve(name), label, color, 2.2 if name == "eval_return" else 0.9
            )
    if config.seeds > 1:
        title += f"\ninterquartile mean of {config.seeds} seeds, with its 95% interval"
    axes.set(title=literal(title), ylabel="task return")
    add_legend(figure, [axes])
    figure.savefig(folder / _folder.PLOT, dpi=130)


def returns(groups: Sequence[Group]) -> Figure | None:
    return _curves(groups, {name: (title, False) for name, title in RETURNS.items()})


def diagnostics(groups: Sequence[Group]) -> Figure | None:
    return _curves(groups, DIAGNOSTICS)


def sweep(groups: Sequence[Group]) -> Figure | None:
    """The final return against each swept setting, pooled over the others."""
    names = list(dict.fromkeys(name for group in groups for name in group.point))
    if not names:
        return None
    folders = {group.folder: group.name for group in groups}
    figure, each = panels(len(names))
    for axes, name in zip(each, names, strict=True):
        for index, (folder, label) in enumerate(folders.items()):
            pooled: dict[float, list[float]] = {}
            for group in groups:
                if group.folder == folder and name in group.point:
                    pooled.setdefault(group.point[name], []).extend(group.final_returns)
            if pooled:
                x, middle, low, high = np.array(
                    [(v, *iqm_interval(pooled[v])) for v in sorted(pooled)]
                ).T
                axes.plot(x, middle, "o-", color=f"C{index}", label=literal(label))
                axes.vlines(x, low, high, color=f"C{index}")
        values = sorted({group.point[name] for group in groups if name in group.point})
        if values[0] > 0 and values[-1] >= 10 * values[0]:
            axes.set_xscale("log")
        if len(values) <= 8:
            axes.set_xticks(values, [f"{value:g}" for value in values])
            axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlabel=literal(name), ylabel="final return")
    add_legend(figure, each)
    return figure


def coverage(groups: Sequence[Group], features: tuple[int, int]) -> Figure | None:
    """Where the replay buffers' observations lie, on common axes; or a grid world's visits."""
    if maps := [(group.label, group.visit_map) for group in groups if group.visit_map is not None]:
        return visit_maps(maps[:_MAX_MAPS])
    samples = [
        (group, group.visited.reshape(-1, group.visited.shape[-1])[:, features])
        for group in groups
        if group.visited is not None and group.visited.shape[-1] > max(features)
    ][:_MAX_MAPS]
    if not samples:
        return None
    together = np.concatenate([points for _, points in samples])
    bins = [np.histogram_bin_edges(column, 48) for column in together.T]
    figure, each = panels(len(samples))
    for axes, (group, points) in zip(each, samples, strict=True):
        counts = np.histogram2d(points[:, 0], points[:, 1], bins)[0]
        axes.pcolormesh(*bins, counts.T, norm=LogNorm(), cmap="viridis")
        axes.set_title(f"{literal(group.label)}\n{(counts > 0).mean():.0%} of the cells", size=10)
        names = dict(enumerate(group.feature_names))
        x, y = (literal(names.get(index, f"observation[{index}]")) for index in features)
        axes.set(xlabel=x, ylabel=y)
        axes.grid(False)
    return figure


def visit_maps(maps: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """A panel for each label's visits to the cells of a grid. Those with none stay blank."""
    figure, each = panels(len(maps))
    for axes, (label, visits) in zip(each, maps, strict=True):
        image = axes.imshow(visits, norm=LogNorm(1, max(visits.max(), 2)), cmap="viridis")
        figure.colorbar(image, ax=axes, label="visits")
        axes.set_title(f"{literal(label)}\n{(visits > 0).sum():,} cells", size=10)
        axes.set(xlabel="column", ylabel="row")
        axes.grid(False)
    return figure


def throughput(rows: Sequence[dict[str, Any]]) -> Figure:
    """The rows of `vime-jax bench`, in a panel for each size that was varied."""
    sizes = {"count": "environments, or the model's batch", "runs": "runs", "width": "layer width"}
    rows = [row | {"count": row.get("num_envs", row.get("batch_size"))} for row in rows]
    figure, each = panels(len(sizes))
    for axes, (size, label) in zip(each, sizes.items(), strict=True):
        for index, part in enumerate(dict.fromkeys(row["part"] for row in rows)):
            lines: dict[tuple[Any, ...], list[Any]] = {}
            for row in rows:
                if row["part"] == part and size in row:
                    others = tuple(row.get(name) for name in sizes if name != size)
                    point = (row[size], row["per_second"], min(row["rates"]), max(row["rates"]))
                    lines.setdefault(others, []).append(point)
            if lines:
                longest = max(lines.values(), key=len)
                x, middle, low, high = np.array(sorted(longest)).T
                axes.loglog(x, middle, "o-", color=f"C{index}", label=part)
                axes.vlines(x, low, high, color=f"C{index}")
        axes.set(xlabel=label, ylabel="steps or transitions per second")
    add_legend(figure, each)
    return figure


def _curves(groups: Sequence[Group], metrics: dict[str, tuple[str, bool]]) -> Figure | None:
    names = [name for name in metrics if any(group.has(name) for group in groups)]
    if not names:
        return None
    figure, each = panels(len(names))
    for axes, name in zip(each, names, strict=True):
        _draw_groups(axes, groups, name)
        title, is_wide = metrics[name]
        axes.set_title(title)
        if is_wide and axes.dataLim.ymax > 0:
            axes.set_yscale("log")
    add_legend(figure, each)
    return figure


def _draw_groups(axes: Axes, groups: Sequence[Group], name: str) -> None:
    for index, group in enumerate(groups):
        color = color_of(index, len(groups))
        draw_curve(axes, group.curve(name), group.label, color, 1.5)
