"""One run of an experiment, for a loop of your own."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from vime_jax._random import light_rng
from vime_jax.agents import Agent
from vime_jax.config._experiment import flatten, resolve
from vime_jax.experiment._task import Purpose, Task, run_key


class Run(NamedTuple):
    """An agent, and the keys with which it repeats a run of `train`.

    Attributes:
        agent: With its environment and its bonus.
        iterations: The vector steps that make up `steps`.
        init_key: For `agent.init`.
        run_key: For every call of `agent.run`.
        evaluate_key: For `agent.evaluate`, once `state.iteration` is folded into it.
    """

    agent: Agent
    iterations: int
    init_key: jax.Array
    run_key: jax.Array
    evaluate_key: jax.Array


def make_run(seed: int | jax.Array = 0, **settings: Any) -> Run:
    """Build what `train` would with these `settings`, but compile, train and write nothing.

    `seed`, and any setting that could be swept, may be a tracer.
    """
    config = resolve(flatten(settings))
    if config.run_count > 1:
        raise ValueError("make_run builds one run; for seeds or a sweep, wrap it in jax.vmap")
    agent = Task(config).agent(seed, {})
    if not config.light_rng:
        for name in ("init", "run", "evaluate", "visited"):
            setattr(agent, name, _with_threefry(getattr(agent, name)))
    return Run(
        agent=agent,
        iterations=config.iterations,
        init_key=run_key(seed, Purpose.INIT),
        run_key=run_key(seed, Purpose.RUN),
        evaluate_key=run_key(seed, Purpose.EVALUATE),
    )


def _with_threefry(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **named: Any) -> Any:
        with light_rng(False):
            return method(*arguments, **named)

    return call
