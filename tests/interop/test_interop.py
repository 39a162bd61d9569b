"""The bonus in other people's loops."""

import copy
import pickle

import chex
import flax.serialization
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from probes import KEY, counter, spy_bonus, tiny_vime
from reference import assert_trees_equal

import vime_jax as vj
from vime_jax import interop

KEYS, ACTIONS = jax.random.split(KEY, 3), jnp.zeros((3, 1))


def wrap(step, bonus, eta, env=None):
    reset = jax.vmap((env or counter()).reset)
    return interop.with_bonus(reset, jax.vmap(step), bonus, eta, example_action=ACTIONS[0])


def roll_out(step, state, length=10):
    def advance(state, _):
        _, state, *outcome = step(KEYS, state, ACTIONS)
        return state, outcome

    return jax.lax.scan(advance, state, length=length)


def without_final_observation(*arguments):
    *outcome, _ = interop.FiveValueEnv(counter()).step(*arguments)
    return *outcome, {}


@pytest.mark.parametrize(
    ("plain_step", "values", "rows"),
    [
        (counter().step, 6, 30),
        (interop.FiveValueEnv(counter()).step, 5, 30),
        (without_final_observation, 5, 24),
    ],
)
def test_one_belief_sees_every_true_transition_and_no_reset(plain_step, values, rows):
    reset, step = wrap(plain_step, spy_bonus(), 0.5)
    state, (reward, *flags, info) = roll_out(step, reset(KEYS)[1])
    assert len(flags) + 4 == values
    assert state.bonus == {"updates": 10, "rows": rows, "low": 1, "high": 1}
    assert np.all(info["task_reward"] == 1) and np.all(reward == 1 + 0.5 * info["bonus"])
    assert info["bonus"].any()


def test_eta_may_be_a_tracer_or_a_schedule():
    def rewards(eta):
        reset, step = wrap(counter().step, spy_bonus(), eta)
        return roll_out(step, reset(KEYS)[1], 3)[1][0][:, 0]

    assert jax.vmap(rewards)(jnp.array([0.0, 2.0])).tolist() == [[1, 1, 1], [3, 3, 3]]
    assert rewards(optax.linear_schedule(2, 0, 2)).tolist() == [3, 2, 1]


@pytest.mark.parametrize("keys", [KEYS, jax.random.split(jax.random.PRNGKey(0), 3)])
def test_the_state_saves_and_restores_with_the_hosts(keys):
    reset, step = wrap(counter().step, tiny_vime(), 1.0)
    advance = jax.jit(lambda state: roll_out(step, state)[0])
    start = reset(keys)[1]
    halfway = advance(start)
    restored = flax.serialization.from_bytes(start, flax.serialization.to_bytes(halfway))
    assert_trees_equal(advance(restored), advance(halfway))
    assert reset(keys, previous=halfway)[1].bonus.pool.size == 30


def test_a_single_environment_is_refused():
    env = counter()
    reset, step = interop.with_bonus(env.reset, env.step, spy_bonus(), 1, example_action=ACTIONS[0])
    with pytest.raises(ValueError, match="vmap reset and step first"):
        step(KEY, reset(KEY)[1], ACTIONS[0])


def test_a_rollout_becomes_transitions_with_known_successors():
    obs, done = np.array([[0, 10], [1, 11], [0, 12]]), np.array([[0, 0], [1, 0], [0, 0]])
    for options, known in (
        ({}, [[1, 1], [0, 1], [0, 0]]),
        ({"last_obs": {"x": np.array([1, 13])}}, [[1, 1], [0, 1], [1, 1]]),
        ({"final_obs": {"x": obs + 1}}, [[1, 1]] * 3),
    ):
        transitions, mask = interop.rollout_transitions({"x": obs}, obs, done, **options)
        assert mask.tolist() == known and np.all((transitions.next_obs["x"] - obs)[mask] == 1)
    with pytest.raises(ValueError, match=r"action has shape \(2, 3\)"):
        interop.rollout_transitions(obs, obs.T, done)


def test_the_five_value_view_survives_copying_and_pickling():
    env = interop.FiveValueEnv(gymnax.make("CartPole-v1")[0])
    params = env.default_params.replace(max_steps_in_episode=1)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        _, _, _, done, info = twin.step(KEY, twin.reset(KEY, params)[1], 0, params)
        assert done and not info["terminated"]


def test_a_gymnasium_loop_compiles_once_updates_in_place_and_resumes_exactly():
    env, plain = gymnasium.make("CartPole-v1"), tiny_vime(num_actions=2)
    chex.clear_trace_counter()
    counted = plain._replace(update=chex.assert_max_traces(lambda *a: plain.update(*a), 1))
    obs, _ = env.reset(seed=0)
    example = vj.Transition(obs, 0, obs)
    bonus = interop.StatefulBonus(counted, example)

    def addresses():
        return max(jax.tree.leaves(bonus.state.pool), key=np.size).unsafe_buffer_pointer()

    before = addresses()
    for step in range(6):
        next_obs, *_ = env.step(step % 2)
        reward = bonus.update(obs, step % 2, next_obs)
        assert isinstance(reward, np.ndarray) and reward.shape == () and reward > 0
        assert addresses() == before
        obs = next_obs

    twin = interop.StatefulBonus(plain, example, seed=5)
    twin.load_bytes(bonus.to_bytes())
    batch = (np.ones((5, 4)), np.zeros(5, int), np.zeros((5, 4)))
    assert twin.score(*batch).tolist() == bonus.score(*batch).tolist()
    other = interop.StatefulBonus(vj.vime(num_actions=2, hidden_sizes=()), example)
    for data, message in ((bonus.to_bytes(), "was saved with shape"), (b"junk", "do not hold")):
        with pytest.raises(ValueError, match=message):
            other.load_bytes(data)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "calls"), [(8, 1500), (100_000, 12)])
def test_the_defaults_learn_from_small_and_large_batches(rows, calls):
    def region(key, low, count):
        obs, action = jax.random.uniform(key, (2, count, 1), minval=low, maxval=low + 1)
        return vj.Transition(obs, action, obs + jnp.sin(3 * obs) + 0.2 * action)

    def learn(state, key):
        state, info = bonus.update(key, state, region(key, 0, rows))
        return state, info.metrics["nll"]

    bonus = vj.vime()
    start = bonus.init(KEY, vj.Transition(*jnp.zeros((3, 1))))
    state, nll = jax.lax.scan(learn, start, jax.random.split(KEY, calls))
    seen, unseen = (np.median(bonus.score(KEY, state, region(KEY, low, 256))) for low in (0, 2))
    assert nll[-1] < 0 and 0.3 < seen < 1.5 and unseen > 4 * seen
