"""Keeping compiled programs on the disk, so that a second command need not wait for them."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

from vime_jax.config._experiment import ExperimentConfig
from vime_jax.runs import _folder


@contextlib.contextmanager
def compile_cache(config: ExperimentConfig) -> Iterator[None]:
    """Use JAX's persistent cache as `config` says, and then put its global settings back."""

    def apply(values: dict[str, Any]) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    wanted = _jax_settings(config)
    before = {name: jax.config.values[name] for name in wanted}
    apply(wanted)
    try:
        yield
    finally:
        apply(before)


def _jax_settings(config: ExperimentConfig) -> dict[str, Any]:
    if config.no_compile_cache:
        return {"jax_enable_compilation_cache": False}
    settings: dict[str, Any] = {"jax_persistent_cache_min_compile_time_secs": 0}
    if config.compile_cache is not None:
        folder = _folder.local_path(config.compile_cache)
        folder.mkdir(parents=True, exist_ok=True)
        return settings | {"jax_compilation_cache_dir": str(folder)}
    if jax.config.values["jax_compilation_cache_dir"]:
        return {}
    folder = platformdirs.user_cache_path("vime-jax")
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        warnings.warn(f"{folder} is not writable, so compiled programs are not kept", stacklevel=2)
        return {}
    return settings | {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": int(config.compile_cache_gigabytes * 1e9),
    }
