"""Checkpoint folders, which appear whole or not at all, and whose damage is noticed.

Each is checkpoints/ENV_STEPS, and its manifest holds the progress, the config that it was trained
with and a checksum of every file.
"""

import contextlib
import dataclasses
import hashlib
import json
import re
import shutil
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from vime_jax.runs import _folder, _processes

STATE, POLICIES, VISITED, VISIT_MAP = "state", "policies.npz", "visited.npy", "visit_map.npy"
VISITED_FEATURES = 8
_MANIFEST, _PARTIAL = "manifest.json", "partial"
_KEPT = 2
# Arrays of the state that start from zero where a checkpoint of format 1 is continued.
_ADDED_IN_FORMAT_2 = (
    "envs.is_final_foreign",
    "recent_rewards.seen",
    "recent_rewards.mean",
    "recent_rewards.variance",
    "tally.outliers",
    "tally.bonus.total.outliers",
)
# Replay's and the pools' arrays, and the axis along which a longer run gives them more room.
_RINGS = {r"^buffer\.(experience\.|frames\.|priorities$)": 1, r"^bonus\.(.*\.)?pool\.rows$": 0}
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


@dataclasses.dataclass
class Progress:
    """What the host knows of an experiment beside its state. Lists have an entry for each run."""

    returns: list[float | None]
    invalid_steps: list[int]
    iteration: int = 0
    timed_steps: int = 0
    timed_seconds: float = 0.0
    broken_episodes: list[int] = dataclasses.field(default_factory=list)
    coverage: list[int] = dataclasses.field(default_factory=list)


def save(
    folder: Path,
    env_steps: int,
    progress: Progress,
    layout: dict[str, Any],
    config: str,
    write: Callable[[Path], None],
) -> None:
    """Have every process `write` into a new checkpoint, publish it, and drop the oldest."""
    partial = folder / _folder.CHECKPOINTS / _PARTIAL

    def prepare() -> None:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)

    def publish() -> None:
        for file in _files(partial):
            with file.open("rb+") as handle:
                _folder.sync(handle)
        content = {"progress": dataclasses.asdict(progress), "layout": layout, "config": config}
        digests = _digests(partial, _files(partial), content)
        _folder.write_json(partial / _MANIFEST, content | {"sha256": digests})
        partial.rename(partial.with_name(str(env_steps)))
        for old in _newest_first(folder)[_KEPT:]:
            # Renamed first, so that a kill cannot leave half of a checkpoint under its own name.
            shutil.rmtree(old.rename(partial))

    try:
        _processes.on_first(prepare)
        write(partial)
        _processes.on_first(publish)
    except (OSError, ValueError) as error:
        # Orbax reports a full disk as a ValueError, with pages of detail after the cause.
        shutil.rmtree(partial, ignore_errors=True)
        raise OSError(str(error).partition(" [")[0]) from error


def newest(folder: Path, *, set_aside: bool = False, with_state: bool = True) -> Path | None:
    """The latest sound checkpoint. Warns of each damaged one on the way.

    The state is nearly all of its bytes, and is checked only `with_state`.
    """
    for checkpoint in _newest_first(folder):
        if problem := _damage(checkpoint, with_state):
            warnings.warn(
                f"checkpoint {checkpoint} is damaged ({problem}); going back", stacklevel=2
            )
            if set_aside:
                checkpoint.rename(
                    checkpoint.with_name(f"damaged-{checkpoint.name}-{time.time_ns()}")
                )
        else:
            return checkpoint
    return None


def require_newest(folder: Path) -> Path:
    if checkpoint := newest(folder):
        return checkpoint
    raise ValueError(f"{folder} has no sound checkpoint yet; vime-jax resume continues it")


def trained_config(folder: Path) -> str | None:
    """The TOML in the newest sound manifest. Those of format 1 have none."""
    for checkpoint in _newest_first(folder):
        with contextlib.suppress(*_UNREADABLE):
            content = _folder.read_json(checkpoint / _MANIFEST)
            if content.pop("sha256")[_MANIFEST] == _digest(content):
                return content.get("config")
    return None


def read_progress(checkpoint: Path, layout: dict[str, Any]) -> tuple[Progress, set[str]]:
    """A checkpoint's progress and the names of its arrays, if those are as in `layout`."""
    manifest = _folder.read_json(checkpoint / _MANIFEST)
    for name in layout | manifest["layout"]:
        if name in _ADDED_IN_FORMAT_2 and name not in manifest["layout"]:
            continue
        saved = manifest["layout"].get(name)
        written = (int(checkpoint.name), manifest["progress"]["iteration"])
        if _fixed_part(name, saved, written) != _fixed_part(name, layout.get(name), written):
            raise ValueError(
                f"{_folder.CONFIG} or the environment no longer fits {checkpoint}: {name} was "
                f"saved as {saved}, and is now {layout.get(name)}"
            )
    return Progress(**manifest["progress"]), set(manifest["layout"])


def _fixed_part(name: str, layout: Any, written: tuple[int, int]) -> Any:
    """An array's type and shape, but for the length of a ring that has not yet wrapped.

    `written` is the most rows that can be in a pool, and in each of replay's rings.
    """
    for pattern, axis in _RINGS.items():
        if layout and re.search(pattern, name):
            dtype, _, shape = layout.partition("[")
            sizes = json.loads(f"[{shape}")
            if sizes[axis] > written[axis]:
                return dtype, sizes[:axis], sizes[axis + 1 :]
    return layout


def _newest_first(folder: Path) -> list[Path]:
    found = [path for path in (folder / _folder.CHECKPOINTS).glob("*") if path.name.isdecimal()]
    return sorted(found, key=lambda path: -int(path.name))


def _damage(checkpoint: Path, with_state: bool) -> str | None:
    try:
        content = _folder.read_json(checkpoint / _MANIFEST)
        listed = dict(content.pop("sha256"))
        expected = {n: d for n, d in listed.items() if with_state or not n.startswith(f"{STATE}/")}
        files = (checkpoint / name for name in expected.keys() - {_MANIFEST})
        actual = _digests(checkpoint, filter(Path.is_file, files), content)
    except _UNREADABLE:
        return f"{_MANIFEST} or a file that it lists cannot be read"
    changed = [name for name in expected if actual.get(name) != expected[name]]
    return f"{changed[0]} has changed or is missing" if changed else None


def _digests(checkpoint: Path, files: Iterable[Path], manifest: dict[str, Any]) -> dict[str, str]:
    digests = {}
    for file in files:
        with file.open("rb") as handle:
            name = file.relative_to(checkpoint).as_posix()
            digests[name] = hashlib.file_digest(handle, "sha256").hexdigest()
    return digests | {_MANIFEST: _digest(manifest)}


def _digest(manifest: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()


def _files(checkpoint: Path) -> list[Path]:
    return sorted(path for path in checkpoint.rglob("*") if path.is_file())
