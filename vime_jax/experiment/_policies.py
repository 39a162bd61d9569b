"""Policies in a checkpoint, stored so that they load without the rest of the state.

Our agents' policies describe themselves. Another agent's is stored as its arrays alone, and that
agent is built again to say how they fit together.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vime_jax import _factories
from vime_jax.agents import Agent, Policy
from vime_jax.agents._export import by_path, from_arrays, to_arrays
from vime_jax.config._experiment import AGENTS, ExperimentConfig
from vime_jax.experiment._task import Task
from vime_jax.runs import _checkpoints, _folder, _stored, _study_folder

Stored = Policy | dict[str, Any]


def load_policy(folder: _folder.PathLike, run: int = 0) -> Any:
    """One run's policy from the newest checkpoint, with its normaliser: `action = policy(obs)`.

    It is an `agents.Policy`, or what your own agent's `policy` returns. Your own actor or agent
    must still be importable.

    Args:
        folder: A run folder or a study.
        run: Its position in summary.json, which is its `run` in metrics.csv or results.csv.
    """
    path, index = _study_folder.locate(folder, run)
    path, config = _stored.open_run(path)
    policies = read_policies(_checkpoints.require_newest(path), config)
    stored = jax.tree.map(lambda leaf: leaf[index], policies)
    if isinstance(stored, Policy):
        return stored
    return rebuild(Task(config).agent(*config.runs()[index]), stored)


def to_stored(config: ExperimentConfig, policy: Any) -> Stored:
    if config.agent in AGENTS:
        return policy
    return by_path(policy)


def rebuild(agent: Agent, arrays: Mapping[str, Any]) -> Any:
    """The policy of `agent` that holds `arrays`."""
    shapes = jax.eval_shape(lambda: agent.policy(agent.init(jax.random.key(0))))
    wanted = {name: leaf.shape for name, leaf in by_path(shapes).items()}
    for name in wanted.keys() | arrays.keys():
        saved = arrays[name].shape if name in arrays else None
        if saved != wanted.get(name):
            raise ValueError(
                f"the agent's policy no longer fits its checkpoint: {name} was saved with shape "
                f"{saved}, and now has {wanted.get(name)}"
            )
    return jax.tree.unflatten(jax.tree.structure(shapes), [arrays[name] for name in wanted])


def read_policies(checkpoint: Path, config: ExperimentConfig) -> Stored:
    """Every run's policy, along a leading axis."""
    with np.load(checkpoint / _checkpoints.POLICIES) as arrays:
        if config.agent not in AGENTS:
            return {name: jnp.asarray(arrays[name]) for name in arrays}
        return from_arrays(arrays, _factories.load("actor", config.actor) if config.actor else None)


def write_policies(checkpoint: Path, policies: Stored) -> None:
    arrays = to_arrays(policies) if isinstance(policies, Policy) else policies
    np.savez(checkpoint / _checkpoints.POLICIES, allow_pickle=False, **arrays)
