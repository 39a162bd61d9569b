"""Loading and calling a user's `module:factory`, with errors that point into their code."""

import inspect
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from vime_jax._errors import describe
from vime_jax._settings import TRUTH_VALUES

_LOOKS_TYPED = re.compile(r"(?i)yes|no|on|off|true|false|none|null|[-+\[(]?\.?\d[-\d., \])]*")


def load(kind: str, name: str) -> Callable[..., Any]:
    """The class or function called `name`, which builds a `kind` of thing."""
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ValueError(f"cannot load {kind} {name!r}: {describe(error)}") from error
    if not callable(factory):
        raise ValueError(f"{name} must be a class or function that returns the {kind}")
    return factory


def build(name: str, factory: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return factory(*arguments, **keywords)
    except TypeError as error:
        raise ValueError(f"cannot build {name}: {describe(error)}") from error


def as_meant(
    factory: Callable[..., Any], table: str, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """`arguments`, with text read as the type that the factory expects. Any text would be true."""
    meant = dict(arguments)
    for name, text in arguments.items():
        if not isinstance(text, str):
            continue
        label, parameter = f"{table}.{name}", inspect.signature(factory).parameters.get(name)
        kinds = (parameter.annotation, type(parameter.default)) if parameter else ()
        if bool in kinds or "bool" in kinds:
            meant[name] = truth(label, text)
        elif str not in kinds and "str" not in kinds and _LOOKS_TYPED.fullmatch(text):
            warnings.warn(f"{label} is passed as the text {text!r}", stacklevel=3)
    return meant


def truth(label: str, value: Any) -> bool:
    meant = TRUTH_VALUES.get(value.lower()) if isinstance(value, str) else value
    if not isinstance(meant, bool):
        raise ValueError(f"{label} must be true or false, got {value!r}")
    return meant
