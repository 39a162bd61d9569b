"""`vime-jax envs`."""

import inspect
import textwrap

import gymnax

from vime_jax.envs import _lookup, _playground


def run() -> None:
    print("Sparse tasks of this package:")
    for name, task in _lookup.SPARSE_TASKS.items():
        needs = " Needs the mujoco extra." if issubclass(task, _playground.Playground) else ""
        print(f"  {name:26}{(inspect.getdoc(task) or '').splitlines()[0]}{needs}")
    lists = {"gymnax (MNISTBandit-bsuite downloads its data):": gymnax.registered_envs}
    for library in _lookup.LIBRARIES:
        lists[f"{library.title}, with the {library.extra} extra:"] = library.names
    for heading, names in lists.items():
        lines = textwrap.wrap("  ".join(names), 96, break_on_hyphens=False)
        print(f"\n{heading}", *lines, sep="\n  ")
    print(
        "\nYour own: --env module:factory, a class or function that returns a gymnax environment."
    )
