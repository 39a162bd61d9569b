"""Write the pages that come from the code: api.md from docstrings, settings.md from the configs."""

import importlib
import inspect
import re
from pathlib import Path

from vime_jax._settings import show
from vime_jax.config._experiment import FIELDS

MODULES = ["", ".bonuses", ".interop", ".bnn", ".agents", ".sac", ".ppo", ".envs", ".experiment"]
MODULES += [".tabular", ".bench"]
NOTE = "<!-- Written by `make docs`. -->\n"
SETTINGS_INTRODUCTION = """\
Each is a TOML key, a flag and a keyword of `experiment.train`; see [Experiments](experiments.md).
An agent's rows are also the arguments of its `Config`, and a bonus's rows those of its factory. In
Python, `auto` is `None`. The sizes shown are those for 16 environments.
"""


def signature(item):
    parts = []
    for parameter in inspect.signature(item).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in parts):
            parts.append("*")
        text = str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        if parameter.default is not parameter.empty:
            text += f"={getattr(parameter.default, '__name__', None) or repr(parameter.default)}"
        parts.append(text)
    return ", ".join(part for part in parts if part != "self")


def prose(item):
    """A docstring as Markdown, with its Args and Attributes as lists."""

    def as_list(match):
        entries = re.sub(r"(?m)^ {4}([*\w]+): ", r"- `\1`: ", match[2])
        return f"{match[1]}:\n\n" + re.sub(r"(?m)^ +", "  ", entries)

    text = re.sub(r"(?m)^(Args|Attributes):\n((?: {4}.*\n?)+)", as_list, inspect.getdoc(item))
    return re.sub(r"(?m)^Returns:\n +", "Returns: ", text)


def entry(name, item):
    if not (inspect.isfunction(item) or inspect.isclass(item)):
        return [f"### `{name}`", f"The type `{item}`.".replace("vime_jax.bnn._network.", "")]
    arguments = signature(item)
    if name == "Config":
        arguments = "**settings"
    is_internal = arguments.startswith("_") or name in ("State", "Model")
    parts = [f"### `{name}" + ("`" if is_internal else f"({arguments})`"), prose(item)]
    if inspect.isclass(item):
        for method_name in vars(item):
            method = getattr(item, method_name, None)
            is_public = not method_name.startswith("_") or method_name == "__call__"
            is_ours = getattr(method, "__module__", "").startswith("vime_jax")
            if is_public and is_ours and inspect.isroutine(method) and method.__doc__:
                parts += [f"#### `{name}.{method_name}({signature(method)})`", prose(method)]
    return parts


def api():
    parts = [NOTE + "# API reference", "These names are public. Any other may change."]
    described = set()
    for suffix in MODULES:
        module = importlib.import_module("vime_jax" + suffix)
        parts += [f"## `{module.__name__}`", inspect.getdoc(module)]
        repeated = []
        for name in module.__all__:
            item = getattr(module, name)
            if item in described:
                repeated.append(f"`{name}`")
            elif not inspect.ismodule(item):
                described.add(item)
                parts += entry(name, item)
        if repeated:
            parts += ["### Described above", f"Also here: {', '.join(repeated)}."]
    return "\n\n".join(parts) + "\n"


def settings():
    lines = [NOTE + "# Settings\n", SETTINGS_INTRODUCTION]
    lines += ["| Setting | Default | Meaning |", "|---|---|---|"]
    for name, field in FIELDS.items():
        choices = [f"`{c}`" for c in getattr(field.type, "__args__", ()) if isinstance(c, str)]
        meaning = field.metadata["help"]
        if choices:
            meaning = f"{', '.join(choices)}. {meaning}"
        lines.append(f"| `{name}` | `{show(field.default)}` | {meaning} |".replace("*", r"\*"))
    return "\n".join(lines) + "\n"


PAGES = {"api.md": api, "settings.md": settings}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
