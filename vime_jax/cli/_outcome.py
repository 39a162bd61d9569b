"""How `train` and `resume` end."""

from pathlib import Path
from typing import Any

from vime_jax.cli._printing import MOST_LINES, NO_SCORE, print_points, run_name
from vime_jax.experiment._log import describe_broken
from vime_jax.runs import _processes
from vime_jax.runs._folder import resume_command


def conclude(folder: Path, summary: dict[str, Any]) -> None:
    if _processes.is_first():
        _print_result(folder, summary)
    if failed := [group for group in summary.get("groups", ()) if group["failure"]]:
        raise ValueError(
            f"{len(failed)} of {len(summary['groups'])} groups failed, and "
            f"{resume_command(folder)} tries them again. The first is {failed[0]['folder']}: "
            f"{failed[0]['failure']}"
        )
    runs = summary["runs"]
    if runs and all(run["eval_return"] is None and not run["diverged"] for run in runs):
        raise ValueError(NO_SCORE)


def _print_result(folder: Path, summary: dict[str, Any]) -> None:
    runs = summary["runs"]
    if len(runs) <= MOST_LINES:
        for run in runs:
            print(_describe(run))
    else:
        if invalid := sum(run["invalid_steps"] for run in runs):
            print(f"{invalid:,} steps were not finite and were left out.")
        if broken := sum(run.get("broken_episodes", 0) for run in runs):
            print(f"{describe_broken(broken)}.")
    print_points([(run["settings"], run["eval_return"]) for run in runs])
    covered = [(run["settings"], run["coverage"]) for run in runs if "coverage" in run]
    print_points(covered, "coverage")
    speed, compiling = summary["steps_per_second"], summary["compile_seconds"]
    if runs:
        print(f"{speed:,.0f} steps/s after {compiling:.0f} s of compiling.")
    if groups := summary.get("groups"):
        finished = sum(group["finished"] for group in groups)
        print(f"{finished} of {len(groups)} groups are finished, each in a run folder in {folder}.")
        return
    files = sorted(file.name for file in folder.iterdir() if not file.name.startswith("."))
    print(f"Results are in {folder}: {', '.join(files)}")


def _describe(run: dict[str, Any]) -> str:
    value, first = run["eval_return"], run["first_reward_step"]
    failure = "diverged" if run["diverged"] else "no score"
    parts = [
        (failure if value is None else f"return {value:.4g}")
        + f" after {run['env_steps']:,} steps",
        "no positive reward seen" if first is None else f"first reward at step {first:,}",
    ]
    if "coverage" in run:
        parts.append(f"{run['coverage']:,} cells reached")
    if run["invalid_steps"]:
        parts.append(f"{run['invalid_steps']:,} steps were not finite and were left out")
    if run.get("broken_episodes"):
        parts.append(describe_broken(run["broken_episodes"]))
    name = run_name(run["seed"], run["settings"]).replace("seed", "Seed", 1)
    return f"{name}: {'; '.join(parts)}."
