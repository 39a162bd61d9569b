"""Experiments from Python: what the command line does, with run folders, sweeps and reports."""

from typing import TYPE_CHECKING

from vime_jax._lazy import lazy

if TYPE_CHECKING:
    from vime_jax.experiment._bonus import load_bonus
    from vime_jax.experiment._commands import resume, train
    from vime_jax.experiment._evaluate import evaluate
    from vime_jax.experiment._pictures import save_gif, save_visits
    from vime_jax.experiment._policies import load_policy
    from vime_jax.experiment._run import Run, make_run
    from vime_jax.experiment._train import Result
    from vime_jax.report._page import report

__all__ = [
    "Result",
    "Run",
    "evaluate",
    "load_bonus",
    "load_policy",
    "make_run",
    "report",
    "resume",
    "save_gif",
    "save_visits",
    "train",
]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "Result": "_train",
        "Run": "_run",
        "make_run": "_run",
        "evaluate": "_evaluate",
        "load_bonus": "_bonus",
        "load_policy": "_policies",
        "report": ".report._page",
        "resume": "_commands",
        "save_gif": "_pictures",
        "save_visits": "_pictures",
        "train": "_commands",
    },
)
