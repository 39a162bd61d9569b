"""Package attributes that load on first use, so that `--help` need not wait for JAX."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`.

    `modules` maps each name to the submodule that defines it, or to itself if it is one. A module
    that starts with a dot lies beside the package.
    """

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f".{modules[name]}", package)
        return module if modules[name] == name else getattr(module, name)

    return load, lambda: sorted({*vars(sys.modules[package]), *modules})
