"""Grids of categories, images and action masks, under both agents."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.environments import spaces
from probes import KEY, Lamp, Probe, small_agent, spy_bonus, train

import vime_jax as vj
from vime_jax._kinds import Kind, kind_of, patches
from vime_jax.agents._export import from_arrays, to_arrays


def small_ppo(env, bonus=None, **settings):
    small = {"hidden_sizes": (16,), "rollout_length": 16, "epochs": 2, "minibatches": 2}
    config = vj.ppo.Config(**small | {"learning_rate": 0.01} | settings)
    return vj.ppo.Agent(env, bonus=bonus, num_envs=4, config=config)


@pytest.mark.parametrize(
    ("shape", "dtype", "values", "kind"),
    [
        ((7, 7, 2), np.uint8, 13, Kind.CATEGORIES),
        ((32, 32, 3), np.uint8, 11, Kind.CATEGORIES),
        ((7, 7), np.int32, None, Kind.CATEGORIES),
        ((7, 7), np.int32, 1000, Kind.NUMBERS),
        ((64, 64, 3), np.uint8, 256, Kind.IMAGE),
        ((28, 28), np.uint8, None, Kind.IMAGE),
        ((63, 63, 3), np.float32, None, Kind.IMAGE),
        ((30, 30), np.float32, None, Kind.NUMBERS),
        ((30, 30, 4), np.bool_, None, Kind.NUMBERS),
        ((9, 2), np.int32, 5, Kind.NUMBERS),
        ((100,), np.uint8, 5, Kind.NUMBERS),
    ],
)
def test_an_array_is_judged_by_its_shape_type_and_range(shape, dtype, values, kind):
    assert kind_of(shape, np.dtype(dtype), values) == kind


def test_a_product_with_patches_is_a_strided_convolution():
    image = jax.random.normal(KEY, (2, 10, 7, 3))
    kernel = jax.random.normal(jax.random.key(1), (4, 4, 3, 5))
    expected = jax.lax.conv_general_dilated(
        image, kernel, (4, 4), [(0, 2), (0, 1)], dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(patches(image, 4) @ kernel.reshape(-1, 5), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "lamp"),
    [
        (small_agent, Lamp("categories")),
        (small_ppo, Lamp("image", 24)),
        pytest.param(small_agent, Lamp("image", 24), marks=pytest.mark.slow),
        pytest.param(small_ppo, Lamp("categories", 30), marks=pytest.mark.slow),
    ],
)
def test_an_agent_learns_to_read_a_grid_and_its_export_still_can(build, lamp):
    agent = build(lamp, hidden_sizes=(32,), learning_rate=0.003, discount=0.0)
    state, _ = train(agent, 1200 if lamp.side == 30 else 320)
    assert agent.visited(KEY, state, 2).dtype == np.uint8
    policy = from_arrays(to_arrays(agent.policy(state)), None)
    assert [grid.kind for grid in policy._view.grids] == [lamp.kind]
    assert jax.vmap(policy)(jax.vmap(lamp.show)(jnp.arange(2.0))).tolist() == [0, 1]


@pytest.mark.parametrize("build", [small_agent, small_ppo])
def test_flatten_reads_a_grid_as_numbers(build):
    def first_kernel(**settings):
        agent = build(Lamp(), **settings)
        policy = jax.eval_shape(lambda: agent.policy(agent.init(KEY)))
        return policy._params["params"]["Dense_0"]["kernel"].shape

    assert first_kernel(flatten=True) == (25, 16) and first_kernel() == (25 * 5, 16)


@pytest.mark.parametrize("build", [small_agent, small_ppo])
@pytest.mark.parametrize(
    ("shape", "setting", "is_sampled"),
    [((3, 3), None, True), ((3, 3), False, False), ((1,), None, False), ((1,), True, True)],
)
def test_an_agent_is_evaluated_by_sampled_actions_on_a_grid(build, shape, setting, is_sampled):
    env = Probe(
        reward=lambda state, action: action == 1,
        observe=lambda x: jnp.zeros(shape, jnp.uint8),
        space=spaces.Discrete(2),
    )
    env.observation_space = lambda params: spaces.Box(0, 1, shape, jnp.uint8)
    agent = build(env, eval_sampled=setting)
    state = jax.jit(agent.init)(KEY)
    assert from_arrays(to_arrays(agent.policy(state)), None).is_sampled == is_sampled
    returns = jax.jit(agent.evaluate, static_argnums=2)(KEY, state, 4000)
    if is_sampled:
        # Untrained, it tosses a fair coin at each of the five steps.
        np.testing.assert_allclose([returns.mean(), returns.var()], [2.5, 1.25], atol=0.1)
    else:
        assert set(returns.tolist()) in ({0}, {5})


def test_sac_is_evaluated_by_its_likeliest_action_on_a_wide_array_of_numbers():
    agent = small_agent(Probe(observe=lambda x: jnp.zeros((50, 50)), space=spaces.Discrete(2)))
    assert not jax.eval_shape(lambda: agent.policy(agent.init(KEY))).is_sampled


def forbidding():
    """Pays for the action numbered as the step, which is the one that the mask forbids."""

    def observe(x):
        return {"action_mask": jnp.arange(3) != x % 3, "x": x[None]}

    return Probe(
        move=lambda state, action: state.x + 1,
        reward=lambda state, action: action == state.x % 3,
        observe=observe,
        space=spaces.Discrete(3),
    )


def constant_spy():
    return vj.constant().with_expected_gain(lambda key, state, obs, action: 1.0 * action)


@pytest.mark.parametrize(
    "agent",
    [
        small_agent(forbidding(), constant_spy(), warmup_steps=40),
        small_ppo(forbidding(), epochs=1, minibatches=1),
    ],
    ids=["sac", "ppo"],
)
def test_a_masked_action_is_never_taken(agent):
    state, metrics = train(agent, 64)
    assert metrics.episodes > 0 and agent.first_reward_step(state) == 0
    assert all(np.isfinite(value) for value in metrics.diagnostics.values())
    # The first ratio is 1 only if the loss uses the mask that acting used.
    assert metrics.diagnostics.get("kl", 0) < 1e-6
    assert metrics.diagnostics["entropy"] <= np.log(2) + 1e-5
    policy, obs = from_arrays(to_arrays(agent.policy(state)), None), forbidding().look(jnp.ones(()))
    actions = jax.vmap(policy, (None, 0))(obs, jax.random.split(KEY, 200))
    assert set(actions.tolist()) == {0, 2}


def test_the_temperature_does_not_chase_an_entropy_that_the_mask_rules_out():
    env = Probe(observe=lambda x: {"action_mask": jnp.arange(9) < 2}, space=spaces.Discrete(9))
    _, metrics = train(small_agent(env, temperature=0.1), 100, last=1)
    assert metrics.diagnostics["temperature"] < 0.1


def test_a_mask_of_the_wrong_shape_is_named():
    env = Probe(observe=lambda x: {"action_mask": jnp.ones(2)}, space=spaces.Discrete(3))
    with pytest.raises(ValueError, match=r"action_mask must have shape \(3,\), got \(2,\)"):
        jax.eval_shape(small_agent(env, spy_bonus()).init, KEY)
