"""Refusing an agent or a bonus that would fail only once it has trained, or been reloaded."""

import re
from typing import Any

import jax

from vime_jax.agents import Agent, Metrics
from vime_jax.agents._export import by_path
from vime_jax.agents._params import of_first
from vime_jax.agents._policy import initial_memory, step_policy
from vime_jax.config._experiment import ExperimentConfig
from vime_jax.experiment._policies import rebuild

_COLUMNS = ("run", "seed", "env_steps", "eval_return", *Metrics._fields)
_AS_PARTIAL = "as in jax.tree_util.Partial(function, arrays)"


def check_state(state: Any) -> None:
    for name, shape in (("iteration", ()), ("first_reward", (2,))):
        if getattr(getattr(state, name, None), "shape", None) != shape:
            raise ValueError(f"an agent's state needs the field {name}, of shape {shape}")


def check_metrics(config: ExperimentConfig, metrics: Any) -> None:
    if not isinstance(metrics, Metrics):
        raise ValueError(f"run must return a vj.agents.Metrics, got {type(metrics).__name__}")
    for name, value in metrics.diagnostics.items():
        if name in (*_COLUMNS, *config.sweep):
            raise ValueError(f"metrics.csv has a column {name!r} already; rename that metric")
        # A spreadsheet would run a header such as "=1+1".
        if not re.fullmatch(r"\w([ \S]*\S)?", str(name)):
            raise ValueError(f"a metric's name is one line that starts with a letter, got {name!r}")
        if (shape := jax.tree.map(jax.numpy.shape, value)) != ():
            raise ValueError(f"the metric {name!r} must be a scalar, got shape {shape}")


def check_policy(agent: Agent) -> None:
    """Load a policy from its arrays alone, and act with it."""

    def arrays() -> dict[str, Any]:
        policy = by_path(agent.policy(agent.init(jax.random.key(0))))
        if not all(hasattr(leaf, "shape") for leaf in policy.values()):
            raise ValueError(f"a policy must be a pytree of arrays, {_AS_PARTIAL}")
        return policy

    def act(arrays: dict[str, Any]) -> Any:
        policy = rebuild(agent, arrays)
        obs, _ = agent.env.reset(jax.random.key(0), of_first(agent.env, agent.env_params))
        return step_policy(policy, initial_memory(policy), obs, jax.random.key(0))

    # What a policy closes over is left behind as a tracer from when it was built.
    captured = jax.make_jaxpr(act)(jax.eval_shape(arrays)).consts
    if any(isinstance(value, jax.core.Tracer) for value in captured):
        raise ValueError(
            f"a policy must hold the arrays that it uses, {_AS_PARTIAL}, and not close over them"
        )
