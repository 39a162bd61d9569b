"""One self-contained HTML page, with its figures and tables as files, that compares runs."""

import base64
import html
import io
import statistics
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from vime_jax._settings import number, show
from vime_jax.config._experiment import TABLES, why_unused
from vime_jax.report import _aggregates, _comparison, _exports, _figures
from vime_jax.report._reading import read_all
from vime_jax.report._results import Group
from vime_jax.report._statistics import Estimate, iqm_interval
from vime_jax.runs import _folder
from vime_jax.runs._toml import parse_settings, to_toml

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>vime_jax report</title>
<style>
body {font: 15px/1.5 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem}
img {max-width: 100%} p {color: #555} div {overflow-x: auto}
table {border-collapse: collapse; font-variant-numeric: tabular-nums}
th, td {padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right}
th:first-child, td:first-child {text-align: left}
</style>
<h1>vime_jax report</h1>
<p>Returns and curves are interquartile means over seeds, with 95% bootstrap intervals. Diverged
runs, and evaluation episodes that were not finite or did not end, are counted in the table and left
out of the means. Returns never include the bonus.</p>
"""
_COLUMNS = ["Runs", "Agent", "Bonus", "Seeds", "Steps", "Final return", "95% interval", "Rewarded"]
_COLUMNS += ["Median first reward", "Diverged", "Invalid steps", "Broken episodes"]
_OF_SCORES = """<p>A score is a run's final return, or without reward the cells that it reached,
scaled to run from 0 at its task's min_score to 1 at its max_score. By default those are the lowest
and the highest result on the task. A run without a result scores 0. Each task counts alike, and the
intervals resample the seeds within each.</p>"""
# A study with more tasks shows them together, and has no figures for each.
_MOST_TASKS_IN_DETAIL = 4


class Picture(NamedTuple):
    stem: str
    heading: str
    figure: Figure | None


Part = str | Picture


def report(
    *folders: _folder.PathLike,
    out: _folder.PathLike | None = None,
    features: tuple[int, int] = (0, 1),
) -> Path:
    """Compare studies or run folders, finished or not, and return the path of report.html.

    Beside it are results.csv, table.tex, and each figure as a PNG and a PDF.

    Args:
        *folders: Studies and run folders. The runs of one task share their figures.
        out: A new or empty folder for the report. By default, one in runs/.
        features: The two of the observation's first eight features that state coverage shows.
    """
    if not folders:
        raise ValueError("a report needs at least one run folder")
    x, y = (number("features", index, int, at_least=0, below=8) for index in features)
    target = _folder.new_folder(out, "report")
    with warnings.catch_warnings(record=True, action="always") as problems:
        groups = read_all(folders)
        entries = _comparison.entries(groups)
        comparison = _comparison.compare(entries)
    aggregates = _aggregates.aggregate(comparison) if comparison else None

    parts: list[Part] = [_PAGE]
    for problem in problems:
        warnings.warn(problem.message, stacklevel=2)
        parts.append(f"<p><b>Warning:</b> {html.escape(str(problem.message))}</p>")
    parts += _over_all_tasks(entries, comparison, aggregates)
    parts += _each_task(groups, (x, y))
    parts += _differences(groups)
    files = {
        "results.csv": _exports.results_csv(entries).encode(),
        "table.tex": _exports.latex_table(entries, aggregates).encode(),
    }
    page = "\n".join(part if isinstance(part, str) else _embed(part, files) for part in parts)

    target.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (target / name).write_bytes(content)
    _folder.write_text(target / "report.html", f"{page}\n</html>\n")
    return target / "report.html"


def _embed(picture: Picture, files: dict[str, bytes]) -> str:
    """The picture as HTML. Its files are added to `files`."""
    if picture.figure is None:
        return ""
    for kind in ("png", "pdf"):
        picture.figure.savefig(content := io.BytesIO(), format=kind, dpi=_figures.DPI)
        files[f"{picture.stem}.{kind}"] = content.getvalue()
        # Laying it out again would take as long as drawing it.
        picture.figure.set_layout_engine("none")
    source = "data:image/png;base64," + base64.b64encode(files[f"{picture.stem}.png"]).decode()
    return f'<h3>{picture.heading}</h3><img alt="{picture.heading}" src="{source}">'


def _over_all_tasks(
    entries: list[_comparison.Entry],
    comparison: _comparison.Comparison | None,
    aggregates: _aggregates.Aggregates | None,
) -> Iterator[Part]:
    methods = list(dict.fromkeys(entry.method for entry in entries))
    if comparison and aggregates:
        yield f"<h2>Over {len(comparison.tasks)} task(s)</h2>{_OF_SCORES}"
        if left_out := sorted({entry.task for entry in entries} - set(comparison.tasks)):
            names = html.escape("; ".join(left_out))
            yield f"<p>Left out, since some method has not finished them: {names}.</p>"
        rows = (
            [method, _interval(iqm), _interval(aggregates.mean[method])]
            for method, iqm in aggregates.iqm.items()
        )
        yield _table(["Method", "Interquartile mean score", "Mean score"], rows)
        yield Picture("scores", "Scores", _aggregates.scores_figure(aggregates, methods))
        profiles = _aggregates.profiles_figure(comparison, aggregates, methods)
        yield Picture("profiles", "Performance profiles", profiles)
        if chances := aggregates.improvement:
            figure = _aggregates.improvement_figure(aggregates)
            yield Picture("improvement", "Probability of improvement", figure)
            rows = ([*pair, _interval(chance)] for pair, chance in chances.items())
            yield _table(["A run of", "Beats one of", "Probability"], rows)
    if any(entry.group.in_study for entry in entries):
        yield Picture("learning", "Learning", _aggregates.learning_figure(entries, methods))


def _each_task(groups: list[Group], features: tuple[int, int]) -> Iterator[Part]:
    by_task: dict[str, list[Group]] = {}
    for group in groups:
        by_task.setdefault(group.in_study.get("task", group.config.env), []).append(group)
    for index, (task, members) in enumerate(by_task.items(), 1):
        yield f"<h2>{html.escape(task)}</h2>"
        yield _table(_COLUMNS, map(_result_row, members))
        if len(by_task) > _MOST_TASKS_IN_DETAIL and members[0].in_study:
            continue
        for stem, heading, figure in (
            ("returns", "Returns", _figures.returns(members)),
            ("sweep", "Sweep, by setting", _figures.sweep(members)),
            ("coverage", "States visited", _figures.coverage(members, features)),
            ("diagnostics", "Bonus, model and learner", _figures.diagnostics(members)),
        ):
            yield Picture(f"{stem}-{index}" if len(by_task) > 1 else stem, heading, figure)


def _result_row(group: Group) -> list[str]:
    config, runs = group.config, group.summaries
    middle, low, high = iqm_interval(group.final_returns)
    steps = group.final_step or group.steps.max(initial=0)
    first = [run["first_reward_step"] for run in runs if run["first_reward_step"]]
    outcome = [
        f"{len(first)} of {len(runs)}",
        f"{statistics.median(first):,.0f}" if first else "",
        str(sum(run["diverged"] for run in runs)),
        f"{sum(run['invalid_steps'] for run in runs):,}",
        f"{sum(run.get('broken_episodes', 0) for run in runs):,}",
    ]
    return [
        group.label,
        config.agent,
        config.bonus,
        str(config.seeds),
        f"{steps:,.0f}" + ("" if runs else f" of {config.steps:,}"),
        f"{middle:.4g}" if group.final_returns else "",
        f"{low:.4g} to {high:.4g}" if len(group.final_returns) > 1 else "",
        *(outcome if runs else [""] * len(outcome)),
    ]


def _differences(groups: list[Group]) -> Iterator[str]:
    """Between run folders. A study's differences are in its names."""
    folders = {group.folder: group for group in groups if not group.in_study}
    used = [
        {
            name: show(value)
            for name, value in parse_settings(to_toml(group.config), path).items()
            if not why_unused(name, group.config)
        }
        for path, group in folders.items()
    ]
    rows = []
    for name in dict.fromkeys(name for settings in used for name in settings):
        values = [settings.get(name, "") for settings in used]
        is_optional = name.partition(".")[0] in TABLES
        if len(set(values if is_optional else filter(None, values))) > 1:
            rows.append([name, *values])
    if rows:
        yield "<h2>Settings that differ</h2>"
        yield _table(["", *(group.name for group in folders.values())], rows)


def _interval(estimate: Estimate) -> str:
    return "{:z.2f} ({:z.2f} to {:z.2f})".format(*estimate)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    lines = "\n".join([line("th", header), *(line("td", row) for row in rows)])
    return f"<div><table>{lines}</table></div>"
