"""Finding an environment from its name."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnax
import jax.numpy as jnp

from vime_jax import _factories
from vime_jax._settings import number, unknown
from vime_jax.envs import _craftax, _minigrid, _navix, _playground
from vime_jax.envs._coverage_mazes import CorridorMaze, RoomsMaze
from vime_jax.envs._double_pendulum import SparseDoublePendulum
from vime_jax.envs._maze import SparsePointMaze
from vime_jax.envs._mountain_car import SparseMountainCar
from vime_jax.envs._swingup import SparseCartPoleSwingup

SPARSE_TASKS = {
    task.name: task
    for task in (
        SparseMountainCar,
        SparseCartPoleSwingup,
        SparseDoublePendulum,
        SparsePointMaze,
        CorridorMaze,
        RoomsMaze,
        _playground.SparseCheetah,
    )
}

LIBRARIES = (_playground.LIBRARY, _minigrid.LIBRARY, _navix.LIBRARY, _craftax.LIBRARY)


def names() -> list[str]:
    """The names that `make` knows: this package's, gymnax's, then those that need an extra."""
    adapted = (name for library in LIBRARIES for name in library.names)
    return [*SPARSE_TASKS, *gymnax.registered_envs, *adapted]


def make(name: str, /, **arguments: Any) -> tuple[Any, Any]:
    """An environment and its default parameters.

    Args:
        name: One of `names()`, or `module:factory` for a class or function that returns a gymnax
            environment.
        **arguments: For its constructor, such as DeepSea's `size`.
    """
    factory = _factory(name)
    env = _factories.build(name, factory, **_factories.as_meant(factory, "env_args", arguments))
    if not all(hasattr(env, part) for part in ("reset", "step", "action_space", "default_params")):
        raise ValueError(f"{name} must return a gymnax environment, got {type(env).__name__}")
    return env, env.default_params


def replace_params(params: Any, changes: Mapping[str, Any], num_envs: int = 1) -> Any:
    """`params` with `changes`, each checked against the type of the value that it replaces.

    Several values in place of one are shared out among `num_envs` environments, in blocks.
    """
    checked = {}
    for name, value in changes.items():
        known = {field.name: field for field in dataclasses.fields(params)}
        if name not in known:
            raise unknown("environment parameter", name, known)
        old = getattr(params, name)
        if isinstance(value, list | tuple) and type(old) in (bool, int, float):
            _check_shared_out(known[name], len(value), num_envs)
            values = [_checked(known[name], old, each) for each in value]
            checked[name] = jnp.repeat(jnp.array(values), num_envs // len(values))
        else:
            checked[name] = _checked(known[name], old, value)
    return dataclasses.replace(params, **checked) if checked else params


def _checked(field: dataclasses.Field[Any], old: Any, value: Any) -> Any:
    label = f"env_params.{field.name}"
    if isinstance(old, bool):
        return _factories.truth(label, value)
    if field.name == "max_steps_in_episode":
        return number(label, value, int, at_least=1)
    if type(old) in (int, float):
        return number(label, value, float if field.type in (float, "float") else type(old))
    return value


def _check_shared_out(field: dataclasses.Field[Any], count: int, num_envs: int) -> None:
    if not field.metadata.get("pytree_node", True):
        raise ValueError(f"env_params.{field.name} is static, so it takes one value")
    if not count or num_envs % count:
        raise ValueError(
            f"env_params.{field.name} has {count} values, which do not divide the {num_envs} "
            "environments"
        )


def _factory(name: str) -> Callable[..., Any]:
    if name in SPARSE_TASKS:
        return SPARSE_TASKS[name]
    if name in gymnax.registered_envs:
        return lambda **arguments: gymnax.make(name, **arguments)[0]
    for library in LIBRARIES:
        if name in library.names or (library.prefix and name.startswith(library.prefix)):
            return functools.partial(library.adapter, name)
    if ":" not in name:
        raise unknown("environment", name, names())
    return _factories.load("environment", name)
