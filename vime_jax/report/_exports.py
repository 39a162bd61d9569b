"""results.csv and table.tex, in which users' text stays text."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from vime_jax.config._experiment import describe_value
from vime_jax.report._aggregates import Aggregates
from vime_jax.report._comparison import Entry, pooled
from vime_jax.report._statistics import Estimate, iqm_interval

_FROM_THE_SUMMARY = ("first_reward_step", "diverged", "invalid_steps", "broken_episodes")
# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"`": r"\textasciigrave{}"}
    # After a line's end, these would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}
)


def results_csv(found: Sequence[Entry]) -> str:
    """A row for each run. One that is not finished has its latest evaluation, and no score."""
    rows = [row for entry in found for row in _rows(entry)]
    writer = csv.DictWriter(text := io.StringIO(), list({name: None for r in rows for name in r}))
    writer.writerow({name: _cell(name) for name in writer.fieldnames})
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _rows(entry: Entry) -> list[dict[str, Any]]:
    group, config = entry.group, entry.group.config
    returns, coverage = (group.finals(name).tolist() for name in ("eval_return", "coverage"))
    rows = []
    for index in range(config.seeds):
        summary = group.summaries[index] if group.summaries else {}
        row = {
            "run": group.first_run + group.runs.start + index,
            "task": entry.task,
            "method": entry.method,
            "env": config.env,
            "agent": config.agent,
            "bonus": config.bonus,
            "seed": config.seed + index,
            "finished": bool(summary),
            "env_steps": int(group.final_step),
            "eval_return": returns[index],
            "coverage": coverage[index],
            "score": entry.scores[index].item(),
        }
        row |= {name: summary.get(name) for name in _FROM_THE_SUMMARY}
        row["folder"] = group.folder.name
        rows.append(row | {k: v for k, v in (group.in_study | group.point).items() if k not in row})
    return rows


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return repr(value)
    text = describe_value(value)
    is_formula = not isinstance(value, int) and text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if is_formula else text


def latex_table(found: Sequence[Entry], aggregates: Aggregates | None) -> str:
    """Each method's final result on each task, and its score over them all."""
    results = pooled(found, "results")
    tasks = list(dict.fromkeys(entry.task for entry in found))
    methods = list(dict.fromkeys(entry.method for entry in found))
    columns = {
        task: [results.get((task, method), np.empty(0)) for method in methods] for task in tasks
    }
    table = [["", *(_latex(method) for method in methods)]]
    for task, cells in columns.items():
        table.append([_latex(task), *(_latex_cell(iqm_interval(each), each) for each in cells)])
    if aggregates:
        scores = (aggregates.iqm.get(method) for method in methods)
        table.append(["Score over tasks", *(_latex_cell(score) for score in scores)])
    # A page has more room down than across.
    if len(methods) > max(len(table), 4):
        table = [list(row) for row in zip(*table, strict=True)]
    header, *body = (" & ".join(row) + r" \\" for row in table)
    lines = [
        "% Needs booktabs. Interquartile means, with 95% bootstrap intervals in brackets.",
        "% A dagger marks a mean that leaves out seeds which diverged or had no result.",
        rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    # Hyphens in a row would be set as a dash.
    return re.sub("-(?=-)", "-{}", text.translate(_LATEX))


def _latex_cell(estimate: Estimate | None, values: np.ndarray | None = None) -> str:
    if estimate is None or math.isnan(estimate.middle):
        return "--"
    middle, low, high = (
        np.format_float_positional(x + 0.0, 3, fractional=False, trim="-") for x in estimate
    )
    dagger = r"^\dagger" if values is not None and np.isnan(values).any() else ""
    if values is not None and np.isfinite(values).sum() == 1:
        return f"${middle}{dagger}$"
    return rf"${middle}{dagger}$ {{\scriptsize $[{low}, {high}]$}}"
