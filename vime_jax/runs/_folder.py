"""The run folder: claiming it, and writing into it so that a kill leaves no half-written file."""

import contextlib
import importlib.metadata
import itertools
import json
import os
import platform
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock
import jax

from vime_jax.config._experiment import ExperimentConfig
from vime_jax.runs._toml import FORMAT, to_toml

CONFIG, VERSIONS, METRICS = "config.toml", "versions.json", "metrics.csv"
SUMMARY, PLOT, CHECKPOINTS = "summary.json", "learning_curve.png", "checkpoints"
FEATURES, PLAN = "features.json", "study.json"
_LOCK, _PARTIAL = ".lock", ".partial"
_LIBRARIES = "vime-jax jax jaxlib flax optax distrax flashbax gymnax orbax-checkpoint numpy"

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    """`path`, unless it is a URL, which would become a local folder with an odd name."""
    if re.match(r"\w[\w+.-]+://", os.fspath(path)):
        raise ValueError(f"{path} is a URL; give a path on a local or mounted file system")
    return Path(path).expanduser()


def resume_command(folder: Path) -> str:
    return f"vime-jax resume {shlex.quote(str(folder))}"


def check_checkpoint_path(folder: Path) -> None:
    # Orbax would take it for a separator, and so write the state somewhere else.
    if os.sep != "\\" and "\\" in str(folder.resolve()):
        raise ValueError(f"{folder.resolve()} has a backslash, which a checkpoint's path cannot")


def new_folder(out: PathLike | None, name: str) -> Path:
    """`out`, which must be new or empty, or else an unused path in runs/. Creates nothing."""
    if out is None:
        stem = re.sub(r"[^\w-]", "_", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}")
        paths = (Path("runs", stem + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
        out = next(path for path in paths if not path.exists())
    folder = local_path(out)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        problem = "is a file"
    elif not os.access(nearest, os.W_OK):
        problem = "is not writable"
    elif nearest == folder and {file.name for file in folder.iterdir()} - {_LOCK, _PARTIAL}:
        problem = "already holds files"
        if (folder / CONFIG).exists() or (folder / PLAN).exists():
            problem += " (vime-jax resume continues a run)"
    else:
        return folder
    raise ValueError(f"{nearest} {problem}; give --out a new or empty folder")


def make_folder(out: PathLike | None, name: str) -> tuple[Path, list[Path]]:
    """Create the `new_folder`. Also gives the folders that this took, from the innermost."""
    while True:
        folder = new_folder(out, name)
        check_checkpoint_path(folder)
        created = [path for path in (folder, *folder.parents) if not path.exists()]
        # Two processes may have picked the same default name in the same second.
        with contextlib.suppress(FileExistsError):
            folder.mkdir(parents=True, exist_ok=out is not None)
            return folder, created


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes out. The system drops the lock when its holder dies."""
    lock = filelock.FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise ValueError(f"another process is training in {folder}") from error
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def claim(config: ExperimentConfig) -> Iterator[Path]:
    """A new, locked run folder with its config. A request that is refused leaves nothing behind."""
    text = to_toml(config)
    folder, created = make_folder(config.out, f"{config.env}-{config.bonus}")
    with locked(folder):
        new_folder(folder, "")
        try:
            write_text(folder / CONFIG, text)
            yield folder
        except Exception:
            if not (folder / VERSIONS).exists():
                for name in (CONFIG, _LOCK):
                    (folder / name).unlink(missing_ok=True)
                with contextlib.suppress(OSError):
                    for path in created:
                        path.rmdir()
            raise


def versions() -> dict[str, Any]:
    """The libraries and the hardware in use."""
    return {name: importlib.metadata.version(name) for name in _LIBRARIES.split()} | {
        "python": platform.python_version(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
    }


def mark_started(folder: Path) -> None:
    if not (folder / VERSIONS).exists():
        write_json(folder / VERSIONS, {"format": FORMAT} | versions())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """A text file that takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name(_PARTIAL)
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
            sync(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync(file: IO[Any]) -> None:
    file.flush()
    os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
