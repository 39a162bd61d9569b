"""PPO on tiny environments whose values and best actions are known."""

import ideas
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from probes import KEY, Probe, counter, glitchy, push_right, spy_bonus, tiny_vime, train
from reference import all_finite, assert_trees_equal

import vime_jax as vj

SMALL = {"hidden_sizes": (16,), "rollout_length": 8, "epochs": 2, "minibatches": 2}


def small_ppo(env, bonus=None, num_envs=8, **settings):
    config = vj.ppo.Config(**SMALL | {"learning_rate": 0.01} | settings)
    return vj.ppo.Agent(env, bonus=bonus, num_envs=num_envs, config=config)


def values(agent, state, x):
    params = jax.tree.map(lambda leaf: leaf[0], state.learner.each.params.critic)
    return agent._learner.critic.apply(params, jnp.float32(x))


@pytest.mark.parametrize(("terminates", "value"), [(False, 2.0), (True, 1.0)])
def test_the_value_runs_through_a_time_limit_only(terminates, value):
    env = Probe(horizon=1, terminates=lambda state: terminates)
    agent = small_ppo(env, discount=0.5, normalize_rewards=False, normalize_observations=False)
    state, _ = train(agent, 2400)
    assert values(agent, state, [0]) == pytest.approx(value, abs=0.05)


def test_each_head_values_its_own_reward():
    """Two steps. The task pays 3 for the second; the standardised bonus pays −1 and then 1."""
    env = Probe(
        move=lambda state, action: state.x + 1,
        reward=lambda state, action: 3 * state.x,
        terminates=lambda state: state.x == 2,
    )
    plain = {"normalize_rewards": False, "normalize_observations": False}
    agent = small_ppo(env, ideas.position(), discount=1 / 3, bonus_discount=0.5, **plain)
    state, _ = train(agent, 1600)
    returns = np.array([-1 + 0.5, 1])
    expected = np.stack([[1, 3], returns / np.sqrt(np.mean(returns**2))], axis=1)
    np.testing.assert_allclose(values(agent, state, [[0], [1]]), expected, atol=0.08)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_it_learns_within_lopsided_bounds_at_any_scale_of_reward(size):
    env = Probe(
        reward=lambda state, action: -size * jnp.sum((action - jnp.array([4.0, 10.0])) ** 2),
        space=spaces.Box(2.0, 10.0, (2,)),
    )
    agent = small_ppo(env, discount=0.0)
    state, _ = train(agent, 1200)
    action = agent.policy(state)(jnp.zeros(1))
    assert action == pytest.approx([4, 10], abs=0.4) and action.max() <= 10 and all_finite(state)


def test_the_explorer_follows_the_bonus_and_the_exploiter_the_task():
    env = Probe(
        move=lambda state, action: action,
        reward=lambda state, action: 1.0 - action,
        space=spaces.Discrete(2),
    )
    _, metrics = train(small_ppo(env, ideas.position(), eta=10.0), 400, last=40)
    assert metrics.episode_return > 4.5 and metrics.explorer_return < 0.5
    assert metrics.diagnostics["handover"] == 0


@pytest.mark.slow
def test_the_exploiter_takes_over_a_goal_that_only_the_explorer_finds():
    """The goal is twelve steps to the right, and each of them costs."""
    env = Probe(
        horizon=12,
        move=lambda state, action: state.x + action,
        reward=lambda state, action: jnp.where(state.x + action == 12, 10.0, -0.1 * action),
        space=spaces.Discrete(2),
    )
    for bonus, expected in ((ideas.position(), 8.9), (None, 0)):
        agent = small_ppo(env, bonus, rollout_length=12, eta=3.0)
        assert agent.evaluate(KEY, train(agent, 1200)[0], 1) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("memory_size", [0, 4])
@pytest.mark.parametrize("space", [None, spaces.Discrete(3)], ids=["box", "discrete"])
def test_the_first_ratio_is_one_also_across_the_ends_of_episodes(memory_size, space):
    env = Probe(horizon=3, move=lambda state, action: state.x + jnp.sum(action), space=space)
    sizes = {"epochs": 1, "minibatches": 1, "sequence_length": 4, "memory_size": memory_size}
    _, metrics = train(small_ppo(env, ideas.position(), 5, clip=1e-4, **sizes), 80)
    assert metrics.diagnostics["clipped"] == metrics.diagnostics["explorer_clipped"] == 0


@pytest.mark.slow
def test_a_recurrent_policy_remembers_a_cue_that_is_shown_once():
    class Cue(Probe):
        def reset_env(self, key, params):
            state = super().reset_env(key, params)[1]
            state = state.replace(x=jax.random.rademacher(key, (), jnp.float32))
            return state.x[None], state

    env = Cue(
        horizon=3,
        observe=lambda x: jnp.zeros(1),
        reward=lambda state, action: (state.time == 2) * state.x * (2 * action - 1),
        space=spaces.Discrete(2),
    )
    agent = small_ppo(env, memory_size=8, num_envs=16)
    state, _ = train(agent, 800)
    assert agent.evaluate(KEY, state, 16).tolist() == [1] * 16
    with pytest.raises(ValueError, match="recurrent"):
        agent.policy(state)(jnp.zeros(1))


def test_the_bonus_sees_true_successors_once_a_rollout():
    state, metrics = train(small_ppo(counter(), spy_bonus(), num_envs=7), 20)
    assert jax.tree.map(int, state.bonus) == {"updates": 2, "rows": 16 * 7, "low": 1, "high": 1}
    assert (metrics.episodes, metrics.explorer_episodes) == (4 * 4, 3 * 4)


@pytest.mark.slow
def test_a_split_run_equals_the_unbroken_one_and_a_vmapped_run_is_close():
    agent = small_ppo(push_right(), tiny_vime(num_features=8))
    run, start = jax.jit(agent.run), jax.jit(agent.init)(KEY)
    whole, _ = run(KEY, start, 19)
    assert_trees_equal(run(KEY, run(KEY, start, 5, reset_metrics=True)[0], 14)[0], whole)
    pair = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), start)
    both, _ = jax.jit(jax.vmap(lambda state: agent.run(KEY, state, 19)))(pair)
    jax.tree.map(
        lambda one, two: np.testing.assert_allclose(two[1], one, atol=2e-3),
        whole.learner.each.params,
        both.learner.each.params,
    )


def test_steps_that_are_not_finite_are_counted_and_teach_nothing():
    agent = small_ppo(glitchy(), ideas.counts())
    state, metrics = train(agent, 24)
    assert metrics.invalid_steps == 8 * 8 and state.bonus.sum() == 16 * 8
    assert all_finite((state.learner, agent.visited(KEY, state, 64)))


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("num_envs", [1, 7])
def test_the_state_keeps_its_types(x64, num_envs):
    with jax.enable_x64(x64):
        env, _ = vj.envs.make("Pendulum-v1")
        agent = small_ppo(
            env, vj.e3b(), num_envs, explorer=num_envs > 1, memory_size=2, minibatches=1
        )
        state = jax.eval_shape(agent.init, KEY)
        assert jax.eval_shape(lambda state: agent.run(KEY, state, 3)[0], state) == state


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bonus": spy_bonus(), "num_envs": 1}, "explorer needs an environment"),
        ({"minibatches": 65}, r"minibatches \(65\) must be at most the 64 steps"),
        ({"sequence_length": 3}, "must divide rollout_length"),
    ],
)
def test_impossible_sizes_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        small_ppo(Probe(), **settings)
