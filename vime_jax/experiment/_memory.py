"""Refusing an experiment that cannot fit, before anything is allocated."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import psutil

from vime_jax.config._experiment import BONUS_SECTIONS, ExperimentConfig

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller, for versions 2 and 1 of Linux's control groups.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}
# On an accelerator, restoring a checkpoint peaks at this many times the state.
_PEAK_ON_RESUME = 1.65
_LARGEST_SIZE = {"sac": "sac.buffer_size", "ppo": "ppo.rollout_length"}


def available_bytes() -> float:
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats else min(psutil.virtual_memory().available, *_allowances())


def _allowances() -> Iterator[float]:
    """What each limit of a container or a batch job leaves to this process."""
    yield math.inf
    groups = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, name in (line.split(":", 2) for line in groups):
        if controller not in _LIMIT_FILES:
            continue
        for group in (Path(name), *Path(name).parents):
            file = _GROUPS / controller / group.relative_to("/") / _LIMIT_FILES[controller]
            if file.exists() and (limit := file.read_text().strip()).isdecimal():
                yield int(limit) - psutil.Process().memory_info().rss


def check_memory(config: ExperimentConfig, state: Any, temporary_bytes: int = 0) -> int:
    """The bytes that a device needs for `state`, given as shapes with shardings.

    On a CPU, the devices of a process share its memory and so are counted together.
    """
    leaves = jax.tree.leaves(state)
    held = sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in leaves)
    needed, available = max(held + temporary_bytes, int(_PEAK_ON_RESUME * held)), available_bytes()
    if jax.default_backend() == "cpu":
        # Saving a checkpoint takes a copy of the state.
        devices = len(leaves[0].sharding.addressable_devices)
        needed = devices * (held + max(held, temporary_bytes))
    if needed > available:
        sizes = []
        if config.run_count > 1:
            sizes.append("seeds or the sweep" if config.sweep else "seeds")
        sizes.append(_LARGEST_SIZE.get(config.agent, "num_envs"))
        if config.bonus_section in BONUS_SECTIONS:
            sizes.append(f"{config.bonus_section}.pool_size")
        raise ValueError(
            f"training {config.run_count:,} run(s) needs {needed / 1e9:,.1f} GB of memory and "
            f"{available / 1e9:,.1f} GB is available; lower {', '.join(sizes)}, or the batch and "
            "layer sizes"
        )
    return needed
