"""A command-line flag for every setting."""

import argparse
import contextlib
import re
import typing
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from vime_jax._settings import TRUTH_VALUES, show, split_optional
from vime_jax.config._experiment import FIELDS

_TABLES = {
    "env_args": "an environment constructor argument",
    "env_params": "an environment parameter, or [X,Y] to share values out among the environments",
    "agent_args": "an argument of your agent's factory",
    "bonus_args": "an argument of the bonus's factory",
}


def add_flags(
    parser: argparse.ArgumentParser, fields: Mapping[str, Any], defaults: bool = True
) -> None:
    """Add the flags. Only those that the user gives reach the namespace, under dotted names."""
    groups: dict[str, Any] = {}
    for name, field in fields.items():
        section, dot, key = name.rpartition(".")
        if section not in groups:
            title = f"[{section}] settings" if section else "settings"
            groups[section] = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
        group = groups[section]
        options = _options(split_optional(field.type)[0])
        help_text = field.metadata["help"]
        if defaults:
            help_text += f" [{show(field.default)}]"
        group.add_argument(flag(name), dest=name, help=help_text, **options)
        if "_" in name:
            group.add_argument(f"--{name}", dest=name, help=argparse.SUPPRESS, **options)
        if field.type is bool:
            negated = flag(f"{section}{dot}no_{key}")
            group.add_argument(negated, dest=name, action="store_false", help=argparse.SUPPRESS)


def add_table_flags(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    """Add --sweep, and whichever flags like --env-args.NAME appear in `argv`."""
    parser.add_argument(
        "--sweep",
        action="append",
        nargs="+",
        metavar=("SETTING", "X"),
        help="train at each value, as in --sweep bonus vime rnd; repeat the flag for a grid",
    )
    typed = {argument.partition("=")[0] for argument in argv}
    for table, purpose in _TABLES.items():
        parser.add_argument(flag(f"{table}.NAME"), metavar="X", help=purpose)
        for option in sorted(typed - {flag(f"{table}.NAME")}):
            if option.startswith((flag(f"{table}."), f"--{table}.")):
                name = option[2:].replace("-", "_")
                kind = _parse_several if table == "env_params" else parse
                parser.add_argument(option, dest=name, type=kind, help=argparse.SUPPRESS)


def sweep_settings(sweeps: Sequence[Sequence[str]]) -> dict[str, list[Any]]:
    """The words after each --sweep, such as `sac.eta 1 3` or `sac.eta=1,3`, as settings."""
    settings = {}
    for words in sweeps:
        name, text = [*re.split(r"[\s=,]+", " ".join(words).strip(), maxsplit=1), ""][:2]
        if f"sweep.{name}" in settings:
            raise ValueError(f"{name} is swept twice")
        settings[f"sweep.{name}"] = _sweep_values(name, text)
    return settings


def _sweep_values(name: str, text: str) -> list[Any]:
    field = FIELDS.get(name.replace("-", "_"))
    kind = split_optional(field.type)[0] if field else None
    if typing.get_origin(kind) is tuple:
        lists = re.findall(r"\[[^\]]*\]|[^\s,\[\]][^\s\[\]]*", text)
        return [_parse_several(f"[{each.strip('[]')}]") for each in lists]
    _check_commas(name, text.split())
    words = re.findall(r"[^\s,]+", text)
    if kind is str:
        return words
    return list(map(_parse_switch if kind is bool else parse, words))


def _check_commas(name: str, words: Sequence[str]) -> None:
    """A comma between digits could be a decimal point or group thousands, but separates values."""
    advice = "write decimals with a point, and put spaces between the values"
    for word in words:
        is_mixed = len(words) > 1 and re.search(r"\d,\d", word)
        if is_mixed or re.search(r"\d,0\d", word):
            raise ValueError(f"cannot tell what {word} means in --sweep {name}; {advice}")
        if re.fullmatch(r"-?\d+,\d+", word):
            warnings.warn(f"--sweep {name} {word} is two values; otherwise, {advice}", stacklevel=2)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _options(kind: Any) -> dict[str, Any]:
    if kind is bool:
        return {"type": _parse_switch, "nargs": "?", "const": True, "metavar": "true|false"}
    if typing.get_origin(kind) is tuple:
        return {"type": parse, "nargs": "*", "metavar": "N"}
    if typing.get_origin(kind) is Literal:
        return {"metavar": "|".join(typing.get_args(kind))}
    if kind is str:
        return {"metavar": "TEXT"}
    return {"type": parse, "metavar": "N" if kind is int else "X"}


def _parse_switch(text: str) -> bool | str:
    return TRUTH_VALUES.get(text.lower(), text)


def _parse_several(text: str) -> Any:
    """As `parse`, but for a list in brackets. Without them, a comma might be a decimal point."""
    if listed := re.fullmatch(r"\s*\[(.*)\]\s*", text):
        return [parse(word) for word in re.split(r"[\s,]+", listed[1]) if word]
    return parse(text)


def parse(text: str) -> Any:
    """The number or truth value in `text`. Other text is left for the setting's own check."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)
