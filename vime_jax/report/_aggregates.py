"""Methods over all their tasks: the numbers, and their figures."""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vime_jax.report import _statistics
from vime_jax.report._canvas import add_legend, color_of, draw_curve, literal, panels
from vime_jax.report._comparison import Comparison, Entry, measure
from vime_jax.report._figures import MEASURES
from vime_jax.report._statistics import Estimate

# Beyond these, only the best method is set against the others, and only the best are drawn.
_MOST_IN_ALL_PAIRS, _MOST_DRAWN = 6, 20
_THRESHOLDS = 201


class Aggregates(NamedTuple):
    """Each is ordered by the interquartile mean, with the best method first."""

    iqm: dict[str, Estimate]
    mean: dict[str, Estimate]
    improvement: dict[tuple[str, str], Estimate]


def aggregate(comparison: Comparison) -> Aggregates:
    scores = comparison.scores
    iqm = {method: _statistics.aggregate_iqm(each) for method, each in scores.items()}
    ranked = sorted(iqm, key=lambda method: -iqm[method].middle)
    leaders = len(ranked) if len(ranked) <= _MOST_IN_ALL_PAIRS else 1
    pairs = [(ranked[rank], other) for rank in range(leaders) for other in ranked[rank + 1 :]]
    return Aggregates(
        iqm={method: iqm[method] for method in ranked},
        mean={method: _statistics.aggregate_mean(scores[method]) for method in ranked},
        improvement={(a, b): _statistics.improvement(scores[a], scores[b]) for a, b in pairs},
    )


def scores_figure(aggregates: Aggregates, methods: Sequence[str]) -> Figure:
    figure, both = panels(2, size=(5, _height(aggregates.iqm)))
    titles = ("interquartile mean score", "mean score")
    for axes, title, estimates in zip(both, titles, aggregates[:2], strict=True):
        colors = [color_of(methods.index(method), len(methods)) for method in estimates]
        _draw_intervals(axes, estimates, colors)
        axes.set_xlabel(title)
    return figure


def improvement_figure(aggregates: Aggregates) -> Figure:
    estimates = {f"{a}  over  {b}": chance for (a, b), chance in aggregates.improvement.items()}
    figure, (axes,) = panels(1, size=(7.5, _height(estimates)))
    _draw_intervals(axes, estimates, ["0.2"] * len(estimates))
    axes.axvline(0.5, color="gray", linestyle=":")
    axes.set(xlim=(-0.02, 1.02), xlabel="probability of improvement")
    return figure


def profiles_figure(
    comparison: Comparison, aggregates: Aggregates, methods: Sequence[str]
) -> Figure:
    every = np.hstack([seeds for scores in comparison.scores.values() for seeds in scores])
    thresholds = np.linspace(min(every.min(), 0), max(every.max(), 1), _THRESHOLDS)
    figure, (axes,) = panels(1, size=(6.5, 4))
    for method in list(aggregates.iqm)[:_MOST_DRAWN]:
        share, low, high = _statistics.profile(comparison.scores[method], thresholds)
        color = color_of(methods.index(method), len(methods))
        axes.step(thresholds, share, where="post", color=color, label=literal(method))
        axes.fill_between(thresholds, low, high, step="post", color=color, alpha=0.15, lw=0)
    axes.set(xlabel="score τ", ylabel="share of runs that score above τ")
    add_legend(figure, [axes])
    return figure


def learning_figure(found: Sequence[Entry], methods: Sequence[str]) -> Figure | None:
    """A panel for each task, in which a method keeps its colour."""
    by_task = collections.defaultdict(list)
    for entry in found:
        if entry.group.has(measure(entry.group)):
            by_task[entry.task].append(entry)
    if not by_task:
        return None
    tasks = list(by_task)[: 3 * _MOST_DRAWN]
    figure, each = panels(len(tasks), size=(4.2, 3))
    for axes, task in zip(each, tasks, strict=True):
        for entry in by_task[task]:
            name, color = measure(entry.group), color_of(methods.index(entry.method), len(methods))
            draw_curve(axes, entry.group.curve(name), entry.method, color, 1.5)
        axes.set_title(literal(task), size=10)
        axes.set_ylabel(MEASURES[name])
    add_legend(figure, each)
    return figure


def _height(rows: dict[str, Estimate]) -> float:
    return 1 + 0.35 * min(len(rows), _MOST_DRAWN)


def _draw_intervals(axes: Axes, estimates: dict[str, Estimate], colors: list) -> None:
    labels = list(estimates)[:_MOST_DRAWN]
    for row, (label, color) in enumerate(zip(labels, colors, strict=False)):
        middle, low, high = estimates[label]
        axes.hlines(row, low, high, color=color, lw=7, alpha=0.4)
        axes.plot(middle, row, "|", color=color, markersize=14, markeredgewidth=2)
    axes.set_yticks(range(len(labels)), list(map(literal, labels)))
    axes.set_ylim(len(labels) - 0.5, -0.5)
