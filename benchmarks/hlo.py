"""Counting the kernel launches in optimised HLO, and the bytes that they write."""

import math
import re
from typing import NamedTuple

_INSTRUCTION = re.compile(r"\s+(ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*)")
_ARRAY = re.compile(r"(pred|[a-z]+\d+)\[([\d,]*)\]")
_LAUNCHED = ("fusion", "custom-call", "copy", "sort", "triangular-solve")
_IN_PLACE = ("scatter", "dynamic-update-slice")


class Instruction(NamedTuple):
    is_root: bool
    name: str
    shape: str
    operation: str
    rest: str

    def callee(self, role):
        return re.search(rf"{role}=%([\w.-]+)", self.rest)[1]


def parse(text):
    """Each computation's instructions, by its name. The first to run is called ENTRY."""
    computations = {}
    for line in text.splitlines():
        if start := re.match(r"(ENTRY|%\S+) .*\{$", line):
            instructions = computations[start[1].lstrip("%")] = []
        elif match := _INSTRUCTION.match(line):
            instructions.append(Instruction(bool(match[1]), *match.groups()[1:]))
    return computations


def bytes_written(computations, launch):
    """Its outputs, unless it updates an array in place. cuBLAS's last one is only workspace."""
    arrays = _ARRAY.findall(launch.shape)
    if "__cublas" in launch.rest and arrays[-1][0] == "s8":
        arrays.pop()
    if launch.operation == "fusion":
        (root,) = (each for each in computations[launch.callee("calls")] if each.is_root)
        if root.operation in _IN_PLACE:
            return 0
    return sum(
        math.prod(map(int, filter(None, sizes.split(",")))) * _width(kind) for kind, sizes in arrays
    )


def _width(kind):
    return 1 if kind == "pred" else int(re.search(r"\d+", kind)[0]) // 8


def launches(computations, name):
    """The launches of one pass through a computation, and the bodies of its branches.

    A loop of known length counts for each of its rounds. Any other is a branch, of which only the
    test is sure to run.
    """
    sure, branches = [], []
    for each in computations[name]:
        known = re.search(r'known_trip_count":\{"n":"(\d+)"', each.rest)
        if each.operation in _LAUNCHED:
            sure.append(each)
        elif each.operation == "while" and not known:
            sure += launches(computations, each.callee("condition"))[0]
            branches.append(each.callee("body"))
        elif each.operation in ("call", "while"):
            inner = launches(computations, each.callee("body" if known else "to_apply"))
            sure += inner[0] * (int(known[1]) if known else 1)
            branches += inner[1]
    return sure, branches


def longest(computations, bodies):
    """The `launches` of whichever of `bodies` has the most."""
    return max((launches(computations, body) for body in bodies), key=lambda found: len(found[0]))


def totals(computations, found):
    """The number of launches, and the gigabytes that they write."""
    return len(found), sum(bytes_written(computations, each) for each in found) / 1e9
