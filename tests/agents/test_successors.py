"""Wherever a successor is read, a wrapper may have left the final observation in other units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, Probe, Shifted, counter, small_agent, spy_bonus, train

from vime_jax import interop

KEYS, ACTIONS = jax.random.split(KEY, 3), jnp.zeros((3, 1))


@pytest.mark.parametrize("rules", [{}, {"terminates": lambda state: state.x > 103}])
def test_the_agents_bonus_sees_only_true_successors(rules):
    state, _ = train(small_agent(Shifted(counter(**rules)), spy_bonus()), 20)
    ends = 5 if rules else 4
    assert state.bonus == {"updates": 20, "rows": 4 * (20 - ends), "low": 1, "high": 1}
    assert small_agent(Shifted(counter()), spy_bonus()).visited(KEY, state, 64).min() > 150


@pytest.mark.slow
def test_the_agent_learns_as_well_through_such_a_wrapper():
    env = Probe(
        horizon=10,
        start=1.0,
        move=lambda state, action: state.x + 0.5 * action[0],
        reward=lambda state, action: -(state.x**2),
    )
    agent = small_agent(Shifted(env), learning_rate=3e-3, discount=0.9)
    # The best is −1 − 0.25, and standing still gets −10.
    assert agent.evaluate(KEY, train(agent, 1500)[0], 1)[0] > -1.6


@pytest.mark.slow
def test_a_reward_at_the_time_limit_is_still_learned():
    env = counter(horizon=2, reward=lambda state, action: state.time * action[0])
    agent = small_agent(Shifted(env), learning_rate=3e-3, discount=0.5)
    assert agent.evaluate(KEY, train(agent, 600)[0], 1)[0] > 0.7


def test_with_bonus_sees_only_true_successors():
    env = Shifted(counter())
    reset, step = interop.with_bonus(
        jax.vmap(env.reset), jax.vmap(env.step), spy_bonus(), 1, example_action=ACTIONS[0]
    )
    advance = lambda state, _: (step(KEYS, state, ACTIONS)[1], None)  # noqa: E731
    state, _ = jax.lax.scan(advance, reset(KEYS)[1], length=10)
    assert state.bonus == {"updates": 10, "rows": 24, "low": 1, "high": 1}


@pytest.mark.parametrize("final_of", [lambda true: true - 50, lambda true: true * [[0], [1], [0]]])
def test_a_rollout_passes_over_final_observations_that_disagree_with_it(final_of):
    obs, done = np.array([[100], [101], [100]]), np.array([[0], [1], [0]])
    steps, mask = interop.rollout_transitions(obs, obs, done, final_obs=final_of(obs + 1))
    assert mask.tolist() == [[1], [0], [0]] and steps.next_obs[0] == 101


def test_a_final_observation_of_another_shape_is_refused():
    class Stacked(Shifted):
        def reset(self, key, params=None):
            obs, state = self._env.reset(key, params)
            return jnp.tile(obs, 2), state

        def step(self, *arguments):
            obs, *rest = self._env.step(*arguments)
            return jnp.tile(obs, 2), *rest

    agent = small_agent(Stacked(counter()))
    with pytest.raises(ValueError, match="must also reshape info"):
        jax.eval_shape(lambda: agent.run(KEY, agent.init(KEY), 1))
