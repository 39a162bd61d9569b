"""Timing compiled loops side by side, as `vime-jax bench` and the benchmarks do."""

from typing import TYPE_CHECKING

from vime_jax._lazy import lazy

if TYPE_CHECKING:
    from vime_jax.bench._timing import Workload, compiled, machine, side_by_side
    from vime_jax.bench._workloads import gain, model_problem, repeated, training

__all__ = [
    "Workload",
    "compiled",
    "gain",
    "machine",
    "model_problem",
    "repeated",
    "side_by_side",
    "training",
]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "Workload": "_timing",
        "compiled": "_timing",
        "gain": "_workloads",
        "machine": "_timing",
        "model_problem": "_workloads",
        "repeated": "_workloads",
        "side_by_side": "_timing",
        "training": "_workloads",
    },
)
