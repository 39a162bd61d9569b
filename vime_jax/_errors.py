"""Saying in one line what went wrong in a user's code, and where."""

import sysconfig
import traceback
from pathlib import Path

_NOT_THE_USERS = (
    Path(__file__).parent,
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)


def describe(error: BaseException) -> str:
    """The first line of `error`, after the innermost place in the user's code that it passed."""
    cause = str(error).strip().partition("\n")[0]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.is_file() and not any(map(file.is_relative_to, _NOT_THE_USERS)):
            return f"{file}, line {frame.lineno}: {cause}"
    return cause
