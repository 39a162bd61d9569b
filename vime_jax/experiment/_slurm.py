"""Sending a study's groups out as one job array, through submitit."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vime_jax.config._experiment import ExperimentConfig
from vime_jax.runs import _study_folder
from vime_jax.runs._study_folder import Planned

_LOGS = "jobs"
_MOST_REQUEUES = 100


class _Job:
    """One group. submitit calls `checkpoint` at the time limit, and queues what that returns."""

    def __init__(self, attempt: Callable[..., None], given: dict[str, Any]) -> None:
        self._attempt, self._given, self._import_from = attempt, given, list(sys.path)

    def __call__(self, group: Planned) -> None:
        # The user's own modules are where they were for the command.
        sys.path += [path for path in self._import_from if path not in sys.path]
        self._attempt(group, self._given)

    def checkpoint(self, group: Planned) -> Any:
        return _submitit().helpers.DelayedSubmission(self, group)


def check(kind: str) -> None:
    _submitit()
    if kind == "slurm" and not shutil.which("sbatch"):
        raise ValueError("submit slurm needs sbatch, which is not on this machine's PATH")


def submit(
    folder: Path,
    machine: ExperimentConfig,
    attempt: Callable[..., None],
    groups: list[Planned],
    given: dict[str, Any],
) -> None:
    """Have a job `attempt` each group. A job that dies leaves its group a note of that."""
    submitit, slurm = _submitit(), machine.slurm
    executor = submitit.AutoExecutor(
        folder / _LOGS, cluster=machine.submit, slurm_max_num_timeout=_MOST_REQUEUES
    )
    executor.update_parameters(name="vime-jax", timeout_min=slurm.minutes)
    if machine.submit == "slurm":
        executor.update_parameters(
            gpus_per_node=slurm.gpus or None,
            cpus_per_task=slurm.cpus,
            mem_gb=slurm.gigabytes,
            slurm_partition=slurm.partition,
            slurm_account=slurm.account,
            slurm_array_parallelism=slurm.parallel,
        )
    for group in groups:
        _study_folder.begin(group)
    try:
        jobs = executor.map_array(_Job(attempt, given), groups)
    except submitit.core.utils.FailedJobError as error:
        raise ValueError(f"SLURM refused the jobs of {folder}: {error}") from error
    print(
        f"Submitted {len(jobs)} job(s) from {jobs[0].job_id}, with logs in {folder / _LOGS}",
        file=sys.stderr,
    )
    for group, job in zip(groups, jobs if slurm.wait else [], strict=False):
        if job.exception() is not None:
            cause = f"job {job.job_id} died; see {job.paths.stderr}"
            (group.folder / _study_folder.FAILURE).write_text(cause, encoding="utf-8")


def _submitit() -> Any:
    try:
        import submitit
    except ImportError as error:
        raise ValueError('submit needs its extra: run pip install ".[slurm]" in a clone') from error
    return submitit
