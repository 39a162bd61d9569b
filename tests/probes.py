"""Tiny environments and bonuses whose correct values are known."""

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from gymnax.wrappers.purerl import GymnaxWrapper

import vime_jax as vj
from vime_jax import sac

KEY = jax.random.key(0)


@struct.dataclass
class State(environment.EnvState):
    x: jax.Array


class Probe(environment.Environment):
    """A number that starts at `start`. Each other argument is a function that changes one rule."""

    def __init__(
        self,
        *,
        horizon=5,
        start=0.0,
        move=lambda state, action: state.x,
        reward=lambda state, action: 1.0,
        terminates=lambda state: False,
        observe=lambda x: x[None],
        space=None,
    ):
        self.horizon, self.start, self.move, self.reward = horizon, start, move, reward
        self.terminates, self.look = terminates, observe
        self.space = space or spaces.Box(-1.0, 1.0, (1,))

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=self.horizon)

    def reset_env(self, key, params):
        state = State(time=0, x=jnp.float32(self.start))
        return self.look(state.x), state

    def step_env(self, key, state, action, params):
        after = State(time=state.time + 1, x=jnp.asarray(self.move(state, action), jnp.float32))
        reward = jnp.asarray(self.reward(state, action))
        return self.look(after.x), after, reward, jnp.asarray(self.terminates(after)), {}

    def action_space(self, params=None):
        return self.space


def counter(**rules):
    """Counts up from 100, so that any reset shows as a jump."""
    return Probe(start=100.0, move=lambda state, action: state.x + 1, **rules)


def glitchy():
    """Its state turns NaN on the third step of every episode."""
    return Probe(
        move=lambda state, action: jnp.where(state.time == 2, jnp.nan, state.x + action[0])
    )


def vector_reward():
    return Probe(reward=lambda state, action: jnp.ones(3))


def misshapen():
    return Probe(move=lambda state, action: jnp.ones(2) @ jnp.ones(3))


def switched(is_generous=True, label=None):
    return Probe(reward=lambda state, action: 2.0 if is_generous else 1.0)


def unbounded():
    return Probe(space=spaces.Box(-jnp.inf, jnp.inf, (1,)))


def spy_bonus(score=lambda state, transitions: jnp.ones(transitions.obs.shape[:-1])):
    """A bonus that counts its updates and their rows, and tracks the range of next_obs − obs."""

    def init(key, example):
        return {
            "updates": jnp.int32(0),
            "rows": jnp.int32(0),
            "low": jnp.float32(jnp.inf),
            "high": jnp.float32(-jnp.inf),
        }

    def update(key, state, transitions, mask=None):
        change = (transitions.next_obs - transitions.obs)[..., 0]
        mask = jnp.ones(change.shape, bool) if mask is None else mask
        state = {
            "updates": state["updates"] + 1,
            "rows": state["rows"] + mask.sum(dtype=jnp.int32),
            "low": jnp.min(change, where=mask, initial=state["low"]),
            "high": jnp.max(change, where=mask, initial=state["high"]),
        }
        return state, vj.BonusInfo(score(state, transitions), {})

    return vj.Bonus(
        init, update, lambda key, state, transitions, mask=None: score(state, transitions)
    )


def tiny_vime(**settings):
    return vj.vime(hidden_sizes=(), pool_size=64, batch_size=8, **settings)


def small_agent(env, bonus=None, num_envs=4, **settings):
    small = {"hidden_sizes": (16,), "batch_size": 32, "buffer_size": 512, "warmup_steps": 0}
    return sac.Agent(env, bonus=bonus, num_envs=num_envs, config=sac.Config(**small | settings))


def train(agent, iterations, last=0):
    """The state after `iterations` + `last` iterations, and the metrics of the final stretch."""
    run = jax.jit(agent.run)
    state, metrics = run(KEY, jax.jit(agent.init)(KEY), iterations)
    return run(KEY, state, last) if last else (state, metrics)


def push_right():
    """Pays the action, so that a trained policy earns nearly 5. The stored run folders use it."""
    return Probe(move=lambda state, action: state.x + 1, reward=lambda state, action: action[0])


class Shifted(GymnaxWrapper):
    """Adds to the observation and, as most wrappers do, leaves the final observation alone."""

    def reset(self, key, params=None):
        obs, state = self._env.reset(key, params)
        return obs + 50, state

    def step(self, key, state, action, params=None):
        obs, *rest = self._env.step(key, state, action, params)
        return obs + 50, *rest


class Lamp(Probe):
    """Shows one of two values in a place, anew at every step, and pays for naming it.

    It is a cell of a grid of categories, or the brighter half of an image.
    """

    def __init__(self, kind="categories", side=5):
        super().__init__(space=spaces.Discrete(2), observe=self.show)
        self.kind, self.side = kind, side

    def show(self, x):
        if self.kind == "image":
            is_lit = (jnp.arange(self.side) < self.side // 2) == (x > 0)
            return (
                jnp.zeros((self.side, self.side, 3), jnp.uint8) + jnp.uint8(200) * is_lit[:, None]
            )
        return jnp.ones((self.side, self.side), jnp.uint8).at[1, 2].set(jnp.uint8(3 + x))

    def step_env(self, key, state, action, params):
        after = State(time=state.time + 1, x=jnp.float32(jax.random.bernoulli(key)))
        return self.show(after.x), after, jnp.float32(action == state.x), jnp.array(False), {}

    def observation_space(self, params=None):
        shape = self.show(0.0).shape
        return spaces.Box(0, 255 if self.kind == "image" else 4, shape, jnp.uint8)


def spiky():
    """A walk that is now and then observed as a million."""
    return Probe(
        move=lambda state, action: 0.5 * state.x + action[0],
        observe=lambda x: jnp.where((x > 0.3) & (x < 0.303), 1e6, x)[None],
    )
