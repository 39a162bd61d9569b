"""The loops whose throughput `vime-jax bench` measures."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vime_jax import bnn, envs
from vime_jax._random import light_key, light_rng
from vime_jax.agents import _actions, _environments
from vime_jax.bench._timing import Workload
from vime_jax.config._experiment import flatten, resolve
from vime_jax.experiment._task import Task

# The sizes of HalfCheetah: 17 observed features and 6 actions.
INPUTS, TARGETS = 23, 17


def model_problem(batch: int, width: int) -> tuple[bnn.Posterior, jax.Array, jax.Array]:
    """A belief with two hidden layers, and a batch of inputs and targets of HalfCheetah's sizes."""
    keys = jax.random.split(jax.random.key(0), 3)
    posterior = bnn.init(keys[0], (INPUTS, width, width, 2 * TARGETS))
    x = jax.random.normal(keys[1], (batch, INPUTS))
    return posterior, x, jax.random.normal(keys[2], (batch, TARGETS))


def repeated(
    init: Callable[[], Any], step: Callable[[jax.Array, Any], Any], units: int
) -> Workload:
    """`step(key, state)` in a loop, with a new key each time."""

    def advance(state: Any, repeats: jax.Array) -> Any:
        def body(index: jax.Array, state: Any) -> Any:
            # The barrier keeps work on the unchanging parts of the state inside the loop.
            index, state = jax.lax.optimization_barrier((index, state))
            return step(jax.random.fold_in(light_key(jax.random.key(0)), index), state)

        return jax.lax.fori_loop(0, repeats, body, state)

    return Workload(init, advance, units)


def gain(batch: int, width: int) -> Workload:
    """Drawing noise and scoring a batch."""

    def step(key: jax.Array, state: Any) -> Any:
        (posterior, x, y), total = state
        noise = bnn.sample_noise(key, posterior, batch)
        return state[0], total + bnn.information_gain(posterior, x, y, noise, bnn.gaussian())

    return repeated(lambda: (model_problem(batch, width), jnp.zeros(batch)), step, batch)


def elbo(batch: int, width: int) -> Workload:
    """Drawing noise and taking one Adam step."""
    optimizer = optax.flatten(optax.adam(1e-3))

    def init() -> Any:
        posterior, x, y = model_problem(batch, width)
        return posterior, optimizer.init(posterior), x, y

    def step(key: jax.Array, state: Any) -> Any:
        posterior, opt_state, x, y = state
        data = (bnn.prior(posterior), x, y, bnn.sample_noise(key, posterior, batch), bnn.gaussian())
        fitted = bnn.elbo_step(posterior, opt_state, *data, optimizer=optimizer, kl_weight=1e-3)
        return *fitted[:2], x, y

    return repeated(init, step, batch)


def environments(name: str, count: int) -> Workload:
    """Stepping with random actions."""
    env, params = envs.make(name)
    actions = _actions.from_space(env.action_space(params))

    def step(key: jax.Array, batch: Any) -> Any:
        action_key, step_key = jax.random.split(key)
        action = actions.to_env(actions.uniform(action_key, count))
        return _environments.step(step_key, env, params, batch, action)[0]

    return repeated(lambda: _environments.reset(jax.random.key(0), env, params, count), step, count)


def training(settings: Mapping[str, Any]) -> Workload:
    """The loop of `vime-jax train` with these dotted settings, learning from the first step."""
    config = resolve(flatten({"sac.warmup_steps": 0, "steps": 2**30, **settings}))
    agent, runs = Task(config).agent(0, {}), config.seeds

    def over_runs(function: Callable[..., Any], *arguments: Any) -> Any:
        key = jax.random.key(0)
        if runs == 1:
            return function(key, *arguments)
        return jax.vmap(function)(jax.random.split(key, runs), *arguments)

    # Whole rollouts, so that every timing holds its share of learning.
    length = getattr(agent, "rollout_length", 1)

    def advance(state: Any, repeats: jax.Array) -> Any:
        def run(key: jax.Array, state: Any) -> Any:
            with light_rng(config.light_rng):
                return agent.run(key, state, length * repeats, reset_metrics=False)[0]

        return over_runs(run, state)

    return Workload(lambda: over_runs(agent.init), advance, length * config.num_envs * runs)
