"""Several processes on one experiment. All compute; the first alone writes the run folder."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

# A network file system may take a while to show a new file.
_SECONDS_TO_APPEAR = 10


def check_shared(folder: Path) -> None:
    """Refuse a folder that is not the same one for every process."""
    if jax.process_count() == 1:
        return
    (token,) = largest(secrets.randbits(31))
    marker = folder / f".shared-{token}"
    on_first(marker.touch)
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while not marker.exists() and time.monotonic() < deadline:
        time.sleep(0.1)
    (is_missing,) = largest(not marker.exists())
    on_first(marker.unlink)
    if is_missing:
        raise ValueError(f"{folder} is not shared by all the processes; give --out one that is")


def is_first() -> bool:
    return jax.process_index() == 0


def largest(*values: int) -> list[int]:
    """The largest of each value over the processes, so that all take the same decision."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()


def on_first(action: Callable[[], object]) -> None:
    """Run `action` in the first process. The others wait for it, and fail if it fails."""
    try:
        if is_first():
            action()
    except Exception:
        largest(1)
        raise
    if largest(0)[0]:
        raise ValueError("process 0 could not use the run folder; its output has the cause")
