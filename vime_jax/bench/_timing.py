"""Timing a compiled loop: compilation apart, results awaited, and the spread kept."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cpuinfo
import jax
import numpy as np

from vime_jax.experiment._memory import available_bytes
from vime_jax.experiment._program import Effort, compiler_options
from vime_jax.runs._folder import versions


class Workload(NamedTuple):
    """`advance(state, repeats)` does `units` of work, such as environment steps, per repeat.

    It is compiled with the options that `vime-jax train` uses, or with `plain_compile` without any.
    """

    init: Callable[[], Any]
    advance: Callable[[Any, jax.Array], Any]
    units: int
    plain_compile: bool = False


class Timer:
    """A workload that is compiled and warmed up. Raises a `MemoryError` if it cannot fit."""

    def __init__(self, workload: Workload) -> None:
        init = jax.jit(workload.init)
        shapes = jax.eval_shape(init)
        self.bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
        self._check_memory()
        started = time.perf_counter()
        lowered = jax.jit(workload.advance, donate_argnums=0).lower(shapes, np.int32(1))
        options = {} if workload.plain_compile else compiler_options(Effort.FAST_CODE)
        self._advance = lowered.compile(options)
        self.compile_seconds = time.perf_counter() - started
        if analysis := self._advance.memory_analysis():
            self.bytes += analysis.temp_size_in_bytes
            self._check_memory()
        self._state = init.lower().compile(compiler_options(Effort.QUICK_COMPILE))()
        self._units, self._repeats = workload.units, 1
        self._seconds(1)

    def rate(self, seconds: float) -> float:
        """Units per second, over one call that takes about `seconds`."""
        while True:
            repeats, taken = self._repeats, self._seconds(self._repeats)
            self._repeats = int(np.clip(repeats * seconds / taken, 1, 2**30))
            if taken >= seconds / 2 or self._repeats == repeats:
                return self._units * repeats / taken

    def _seconds(self, repeats: int) -> float:
        started = time.perf_counter()
        self._state = jax.block_until_ready(self._advance(self._state, np.int32(repeats)))
        return time.perf_counter() - started

    def _check_memory(self) -> None:
        if self.bytes > available_bytes():
            raise MemoryError(f"needs {self.bytes / 1e9:,.1f} GB")


def compiled(function: Any, *arguments: Any) -> Any:
    """A jitted loop, compiled for such `arguments` with the options that `vime-jax train` uses."""
    return function.lower(*arguments).compile(compiler_options(Effort.FAST_CODE))


@functools.cache
def _processor() -> str:
    return cpuinfo.get_cpu_info().get("brand_raw", "")


def machine() -> dict[str, Any]:
    """The versions and the hardware, to keep beside a timing."""
    return versions() | {"processor": _processor(), "cpus": os.cpu_count()}


def side_by_side(workloads: Sequence[Workload], rounds: int, seconds: float) -> np.ndarray:
    """Rates, [rounds, workloads]. Taking turns spreads any drift in the machine over them all."""
    timers = [Timer(workload) for workload in workloads]
    return np.array([[timer.rate(seconds) for timer in timers] for _ in range(rounds)])
