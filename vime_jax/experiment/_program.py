"""All the runs of an experiment as programs that are compiled once, from shapes alone."""

import contextlib
import ctypes
import enum
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.errors
import jax
import jax.numpy as jnp
import numpy as np

from vime_jax._arrays import as_rows, masked_mean, where_measured
from vime_jax._errors import describe
from vime_jax._random import light_rng
from vime_jax.agents import Agent, Metrics
from vime_jax.agents._environments import is_sound
from vime_jax.agents._interface import as_env_step
from vime_jax.config._experiment import AGENTS, ExperimentConfig
from vime_jax.envs._exploring import cells_reached
from vime_jax.envs._visits import visit_map
from vime_jax.experiment import _conformance
from vime_jax.experiment._memory import check_memory
from vime_jax.experiment._placement import Placement
from vime_jax.experiment._policies import Stored, to_stored
from vime_jax.experiment._task import Purpose, Task, run_key
from vime_jax.runs._checkpoints import VISIT_MAP, VISITED, VISITED_FEATURES

# The sample of visited states that a checkpoint keeps for reports.
_VISITED_ROWS, _VISITED_ROWS_IN_ALL = 4096, 2**18
# The training loop takes longer than the others together, and more at once only take memory.
_COMPILERS = 2

Run = tuple[jax.Array, dict[str, jax.Array]]


class Effort(enum.IntEnum):
    """XLA's levels for a CPU. Only loops repay the second, and higher ones gain nothing more."""

    QUICK_COMPILE = 0
    FAST_CODE = 1


def compiler_options(effort: Effort) -> dict[str, Any]:
    if jax.default_backend() != "cpu" or "xla_backend_opt" in os.environ.get("XLA_FLAGS", ""):
        return {}
    return {"xla_backend_optimization_level": effort.value}


def _compile(lowered: jax.stages.Lowered, effort: Effort) -> jax.stages.Compiled:
    compiled = lowered.compile(compiler_options(effort))
    if platform.libc_ver()[0] == "glibc":
        # XLA has freed up to a gigabyte, which glibc would keep for the rest of the run.
        ctypes.CDLL(None).malloc_trim(0)
    return compiled


_EFFORTS = {
    "run": Effort.FAST_CODE,
    "evaluate": Effort.FAST_CODE,
    "init": Effort.QUICK_COMPILE,
    "export": Effort.QUICK_COMPILE,
}


def estimate_memory(config: ExperimentConfig) -> int:
    """The bytes for the state and its checkpoint, from shapes alone. Raises as `Program` does."""
    task = Task(config)
    task.check()
    agent = task.agent(0, {})
    with _blaming_the_task(config):
        one_run = jax.eval_shape(agent.init, jax.random.key(0))
    return check_memory(
        config, Placement(config).state_shapes(one_run, agent.has_env_axis(one_run))
    )


@contextlib.contextmanager
def _blaming_the_task(config: ExperimentConfig) -> Iterator[None]:
    """Tracing is where the shape errors of a user's environment, bonus or agent surface."""
    try:
        yield
    except (TypeError, ValueError, IndexError, flax.errors.FlaxError) as error:
        message = f"cannot train on {config.env}: {describe(error)}"
        if any(name.startswith(("agent_args.", "bonus_args.")) for name in config.sweep):
            message += " A swept argument is a traced float, unless its type or default is int."
        raise ValueError(message) from error


class Program:
    """Raises a `ValueError` for a broken task or too little memory.

    Attributes:
        agent: An agent for host-side questions, such as the length of the warm-up.
        state_shapes: The shapes and shardings of the state.
        memory: The estimated bytes.
    """

    def __init__(self, task: Task) -> None:
        config = task.config
        self._config, self._task, self._placement = config, task, Placement(config)
        self.agent = self._task.agent(0, {})
        pool, jobs = ThreadPoolExecutor(_COMPILERS, thread_name_prefix="compile"), {}
        try:
            with _blaming_the_task(config), light_rng(config.light_rng):
                # Each is compiled while the next is traced.
                for name, traced in self._trace():
                    jobs[name] = pool.submit(_compile, traced.lower(), _EFFORTS[name])
        finally:
            # A compilation cannot be interrupted, so a Ctrl-C must not wait for the threads.
            pool.shutdown(wait=False)
        self._compiled = {name: job.result() for name, job in jobs.items()}
        analyses = filter(None, (each.memory_analysis() for each in self._compiled.values()))
        temporary = max((analysis.temp_size_in_bytes for analysis in analyses), default=0)
        self.memory = check_memory(config, self.state_shapes, temporary)

        seeds, points = zip(*config.runs(), strict=True)
        columns = {name: np.array([p[name] for p in points], np.float32) for name in config.sweep}
        self._runs = jax.tree.map(self._placement.put, (np.array(seeds, np.uint32), columns))

    def init(self) -> Any:
        return self._compiled["init"](self._runs)

    def run(self, state: Any, iterations: int, reset: bool) -> tuple[Any, Metrics]:
        """Train on, in the memory of `state`. The metrics cover the time since the last `reset`."""
        shared = (np.int32(iterations), np.bool_(reset))
        state, metrics = jax.block_until_ready(self._compiled["run"](*shared, self._runs, state))
        return state, self._fetch(metrics)

    def evaluate(self, state: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each run's mean return, and how many episodes it leaves out. A diverged run has none."""
        return self._fetch(self._compiled["evaluate"](self._runs, state))

    def export(self, state: Any) -> tuple[Stored, dict[str, np.ndarray], np.ndarray]:
        """Each run's policy, where it has been by file name, and its first rewarded step."""
        policies, visited, first = self._fetch(self._compiled["export"](self._runs, state))
        return policies, visited, as_env_step(first, self._config.num_envs)

    def _fetch(self, tree: Any) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[: self._config.run_count], tree)

    def _trace(self) -> Iterator[tuple[str, Any]]:
        config, placement = self._config, self._placement

        def agent(run: Run, for_training: bool = True) -> Agent:
            return self._task.agent(*run, placement.env_sharding, for_training=for_training)

        def init(run: Run) -> Any:
            return agent(run).init(run_key(run[0], Purpose.INIT))

        def train(iterations: jax.Array, reset: jax.Array, run: Run, state: Any) -> Any:
            key = run_key(run[0], Purpose.RUN)
            state, metrics = agent(run).run(key, state, iterations, reset_metrics=reset)
            _conformance.check_metrics(config, metrics)
            if config.counts_coverage:
                covered = metrics.diagnostics | {"coverage": cells_reached(state)}
                metrics = metrics._replace(diagnostics=covered)
            return state, metrics

        def evaluate(run: Run, state: Any) -> Any:
            key = jax.random.fold_in(run_key(run[0], Purpose.EVALUATE), state.iteration)
            returns = agent(run, for_training=False).evaluate(key, state, config.eval_episodes)
            measured = jnp.isfinite(returns)
            broken = ~measured & is_sound(agent(run).policy(state))
            return where_measured(measured.any(), masked_mean(returns, measured)), broken.sum()

        def export(run: Run, state: Any) -> Any:
            rows = max(16, min(_VISITED_ROWS, _VISITED_ROWS_IN_ALL // config.run_count))
            visited = agent(run).visited(run_key(run[0], Purpose.VISITED), state, rows)
            leading = [x.reshape(rows, -1)[:, :VISITED_FEATURES] for x in jax.tree.leaves(visited)]
            files = {VISITED: as_rows(leading, (rows,))[:, :VISITED_FEATURES]}
            env_states = getattr(getattr(state, "envs", None), "state", None)
            if (visits := visit_map(config.env, env_states, visited)) is not None:
                files[VISIT_MAP] = visits
            return to_stored(config, agent(run).policy(state)), files, state.first_reward

        def scalar(dtype: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct((), dtype, sharding=placement.replicated)

        run = (scalar(jnp.uint32), dict.fromkeys(config.sweep, scalar(jnp.float32)))
        runs = jax.tree.map(placement.shape_of_runs, run)
        init = jax.jit(init)  # Traced once for the shapes and the program.
        one_run = jax.eval_shape(init, run)
        if config.agent not in AGENTS:
            _conformance.check_state(one_run)
            _conformance.check_policy(self.agent)
        state = placement.state_shapes(one_run, self.agent.has_env_axis(one_run))
        self.state_shapes = state
        check_memory(config, state)

        placed, everywhere = jax.tree.map(lambda leaf: leaf.sharding, state), placement.replicated
        over_runs = placement.over_runs
        yield "init", jax.jit(over_runs(init), out_shardings=placed).trace(runs)
        for name, function in (("evaluate", evaluate), ("export", export)):
            yield name, jax.jit(over_runs(function), out_shardings=everywhere).trace(runs, state)
        # Last, so that the others have given their memory back before its own peaks.
        loop = jax.jit(over_runs(train, 2), out_shardings=(placed, everywhere), donate_argnums=3)
        yield "run", loop.trace(scalar(jnp.int32), scalar(bool), runs, state)
