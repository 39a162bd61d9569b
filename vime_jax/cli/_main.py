"""Parsing the command line, and handing it to the file of its command."""

import argparse
import dataclasses
import importlib.metadata
import os
import pkgutil
import re
import sys
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from tqdm import tqdm

from vime_jax._settings import unknown
from vime_jax.bench import _table
from vime_jax.cli import _flags
from vime_jax.config._experiment import FIELDS, RESUMABLE

_EXAMPLES = """examples:
  vime-jax train --env SparsePointMaze-v0 --steps 250000 --seeds 4 --out runs/maze
  vime-jax train --env Pendulum-v1 --sweep sac.eta 1 3 10
  vime-jax train --sweep bonus vime rnd --sweep agent sac ppo --seeds 5 --dry-run
  vime-jax train --agent ppo --bonus mymodule:counts --bonus-args.width 0.1
  vime-jax resume runs/maze --steps 1e6
  vime-jax report runs/maze"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Without abbreviations, a flag added later cannot make a working command ambiguous.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)
        # The built-in pattern takes -1e-1 and -1,-2 for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def error(self, message: str) -> NoReturn:
        # The usage text, with a line for each setting, would bury the cause.
        raise ValueError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    is_program, argv = argv is None, sys.argv[1:] if argv is None else argv
    # As `python -m` does, look for the user's modules in the working directory too.
    sys.path.append(str(Path.cwd()))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _dispatch(argv)
    except (ValueError, OSError) as error:
        print(f"vime-jax: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        advice = f"; {stop}" if stop.args else ""
        print(f"vime-jax: interrupted{advice}", file=sys.stderr)
        status = 128 + getattr(stop, "number", 2)
        if is_program and any(each.name.startswith("compile") for each in threading.enumerate()):
            os._exit(status)  # An ordinary exit would wait for the compiler.
        return status
    return 0


def _dispatch(argv: Sequence[str]) -> None:
    parser, commands = _parser(argv)
    namespace, extra = parser.parse_known_args(argv)
    arguments = vars(namespace)
    name = arguments.pop("command")
    if extra:
        flag = extra[0].partition("=")[0]
        if name == "resume" and flag in map(_flags.flag, FIELDS):
            raise ValueError(f"{flag} cannot change on resume; train again with --config")
        known = [option for action in commands[name]._actions for option in action.option_strings]
        raise unknown("flag", flag, [option for option in known if "_" not in option])
    # Loaded only now, so that --help and a mistyped flag need not wait for JAX.
    pkgutil.resolve_name(f"vime_jax.cli._{name}:run")(**arguments)


def _parser(argv: Sequence[str]) -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    parser = _Parser(
        prog="vime-jax",
        description="SAC and PPO with VIME, in JAX.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    version = importlib.metadata.version("vime-jax")
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, **options: Any) -> Any:
        options.setdefault("description", summary)
        return commands.add_parser(name, help=summary, **options)

    train = command(
        "train",
        "train one or more runs and write their folder",
        description="Every setting is a flag and a TOML key. Flags override the file, and the\n"
        "file overrides the preset. Defaults are in brackets.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="vime-jax train [--config FILE.toml] [--SETTING VALUE ...]",
    )
    train.add_argument("--config", metavar="FILE.toml", help="read settings from a file")
    dry_run = "print the runs, programs and memory, and train nothing"
    train.add_argument("--dry-run", action="store_true", help=dry_run)
    only = {"nargs": "+", "metavar": "NAME", "help": "train only these groups of a study; * is any"}
    train.add_argument("--only", **only)
    _flags.add_table_flags(train, argv)
    _flags.add_flags(train, FIELDS)

    resume = command("resume", "continue a stopped experiment, or extend a finished one")
    resume.add_argument("folder", metavar="DIR")
    resume.add_argument("--only", **only)
    resumable = {name: FIELDS[name] for name in FIELDS if name.partition(".")[0] in RESUMABLE}
    _flags.add_flags(resume, resumable, defaults=False)

    whole = {"type": _flags.parse, "metavar": "N"}
    evaluate = command("eval", "evaluate a run folder's policies in fresh episodes")
    evaluate.add_argument("folder", metavar="DIR")
    evaluate.add_argument("--episodes", **whole, default=64, help="episodes per run [64]")
    evaluate.add_argument("--seed", **whole, default=0, help="the episodes' seed [0]")
    evaluate.add_argument("--gif", metavar="FILE.gif", help="also draw an episode into a new file")
    evaluate.add_argument("--visits", metavar="FILE.png", help="also map a grid world's visits")
    evaluate.add_argument("--run", **whole, help="the run to draw [0]")

    report = command("report", "compare studies or run folders in a page, tables and figures")
    report.add_argument("folders", nargs="+", metavar="DIR")
    report.add_argument("--out", metavar="DIR", help="a new or empty folder [one in runs/]")
    report.add_argument("--features", **whole, nargs=2, help="the axes of state coverage [0 1]")

    summary = "measure throughput on this machine"
    bench = command("bench", summary, epilog=_table.BenchConfig.__doc__)
    parts = f"any of {' '.join(_table.PARTS)} [all]"
    bench.add_argument("--parts", nargs="+", metavar="PART", help=parts)
    _flags.add_flags(bench, {field.name: field for field in dataclasses.fields(_table.BenchConfig)})

    command("envs", "list the environments")
    return parser, commands.choices


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tqdm.write(f"vime-jax: warning: {message}", file=sys.stderr)
