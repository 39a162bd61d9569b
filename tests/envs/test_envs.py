"""The sparse tasks' physics and rewards."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.ndimage
from probes import small_agent, tiny_vime
from reference import assert_trees_equal

import vime_jax as vj

KEY = jax.random.key(0)


def roll_out(env, params, state, act, steps):
    """The observations, rewards and terminations from `state`, without resets."""

    def step(state, _):
        obs, state, reward, terminated, _ = env.step_env(KEY, state, act(state), params)
        return state, (obs, reward, terminated)

    return jax.device_get(jax.lax.scan(step, state, length=steps)[1])


def test_the_sparse_car_moves_as_the_classic_one_and_pays_only_at_the_goal():
    env, params = vj.envs.make("SparseMountainCar-v0")
    classic, classic_params = gymnax.make("MountainCar-v0")
    start, classic_start = env.reset(KEY)[1], classic.reset(KEY)[1]
    assert start.velocity == 0 and -0.6 <= start.position <= -0.4
    start, classic_start = (s.replace(position=jnp.float32(-0.52)) for s in (start, classic_start))

    # Pushing along the velocity hits the left wall on the way. The force of 5 must be clipped.
    obs, reward, terminated = roll_out(
        env, params, start, lambda s: jnp.where(s.velocity < 0, -5.0, 5.0), 200
    )
    expected = roll_out(
        classic, classic_params, classic_start, lambda s: jnp.where(s.velocity < 0, 0, 2), 200
    )[0]
    end = terminated.argmax()
    assert obs[:end, 0].min() == np.float32(-1.2) and obs[end - 1, 0] < 0.5 <= obs[end, 0]
    np.testing.assert_allclose(obs[: end + 1], expected[: end + 1], atol=1e-4)
    assert reward[: end + 1].tolist() == [0] * end + [1]


def test_the_cart_pole_follows_lagranges_equations():
    env, params = vj.envs.make("SparseCartPoleSwingup-v0")
    start, force = env.reset(KEY)[1], 4.0

    def derivative(_, state):
        _, velocity, angle, spin = state
        coupling = 0.1 * 0.5 * np.cos(angle)
        inertia = [[1.1, coupling], [coupling, 4 / 3 * 0.1 * 0.5**2]]
        forces = [force + 0.05 * spin**2 * np.sin(angle), 0.05 * 9.8 * np.sin(angle)]
        acceleration, angular_acceleration = np.linalg.solve(inertia, forces)
        return velocity, acceleration, spin, angular_acceleration

    initial = np.float64([start.position, start.velocity, start.angle, start.angular_velocity])
    x, velocity, angle, spin = scipy.integrate.solve_ivp(derivative, (0, 1), initial, rtol=1e-8).y[
        :, -1
    ]
    obs = roll_out(env, params.replace(dt=0.001), start, lambda _: force, 1000)[0]
    np.testing.assert_allclose(
        obs[-1], [x, velocity, np.cos(angle), np.sin(angle), spin], atol=0.01
    )


@pytest.mark.parametrize(
    ("angle", "position", "expected"),
    [(0.6, 0.0, (1, False)), (-0.7, 2.9, (0, False)), (np.pi, -3.1, (0, True))],
)
def test_the_cart_pole_pays_when_upright_and_ends_off_the_track(angle, position, expected):
    env, params = vj.envs.make("SparseCartPoleSwingup-v0")
    state = env.reset(KEY)[1].replace(angle=angle, position=position)
    assert env.step_env(KEY, state, jnp.zeros(1), params)[2:4] == expected


def test_the_double_pendulums_energy_changes_by_the_work_of_its_motor():
    env, params = vj.envs.make("SparseDoublePendulum-v0")
    start = env.reset(KEY)[1].replace(motion=jnp.array([1.0, -0.5, 0.3, 0.0]))
    obs = np.float64(roll_out(env, params.replace(dt=0.01), start, lambda _: 0.7, 300)[0])
    shoulder, elbow = np.unwrap(np.arctan2(obs[:, 2:4], obs[:, :2]), axis=0).T
    inner, outer = obs[:, 4], obs[:, 4] + obs[:, 5]
    # The upper rod turns about its end. The lower one moves with its centre and turns about it.
    centre_speed_squared = inner**2 + outer**2 / 4 + inner * outer * np.cos(elbow)
    kinetic = inner**2 / 6 + centre_speed_squared / 2 + outer**2 / 24
    potential = -9.8 * (1.5 * np.cos(shoulder) + 0.5 * np.cos(shoulder + elbow))
    assert np.ptp(kinetic) > 3 and np.ptp(kinetic + potential - 0.7 * elbow) < 0.01


@pytest.mark.parametrize(("shoulder", "paid"), [(np.pi, 1), (np.pi - 0.45, 1), (np.pi - 0.55, 0)])
def test_the_double_pendulum_pays_near_the_top(shoulder, paid):
    env, params = vj.envs.make("SparseDoublePendulum-v0")
    state = env.reset(KEY)[1].replace(motion=jnp.array([shoulder, 0, 0, 0]))
    assert env.step_env(KEY, state, jnp.zeros(1), params.replace(dt=1e-4))[2] == paid


def test_the_maze_is_solved_by_its_corridor_and_not_through_its_walls():
    env, params = vj.envs.make("SparsePointMaze-v0")
    start = env.reset(KEY)[1]
    obs, reward, _ = roll_out(env, params, start, lambda _: jnp.ones(2), 500)
    assert not reward.any() and obs[:, 0].max() < 4

    def follow(state):
        return jnp.array([1.0, jnp.where(state.position[0].astype(int) % 4 == 3, -1.0, 1.0)])

    _, reward, terminated = roll_out(env, params, start, follow, 500)
    assert reward.any() and reward.argmax() == terminated.argmax()


@pytest.mark.parametrize(("name", "cells"), [("CorridorMaze-v0", 71), ("RoomsMaze-v0", 89)])
def test_every_cell_of_a_coverage_maze_can_be_reached(name, cells):
    regions, count = scipy.ndimage.label(vj.envs.make(name)[0].cells != "#")
    assert count == 1 and regions.sum() == cells


@pytest.mark.parametrize(
    ("noise", "cell", "action", "spread"),
    [
        ("room", (6, 2), [0.5, 1], 1),
        ("room", (2, 2), [0.5, 1], 0),
        ("switch", (2, 2), [0.5, 1, 0.1], 1),
        ("switch", (6, 2), [0.5, 1, -0.1], 0),
    ],
)
def test_a_maze_is_noisy_only_in_its_room_or_while_switched_on(noise, cell, action, spread):
    env, params = vj.envs.make("RoomsMaze-v0", noise=noise)
    state = env.reset(KEY)[1].replace(position=jnp.array(cell) + 0.5)
    keys, action = jax.random.split(KEY, 2000), jnp.array(action)
    obs, _, reward, *_ = jax.vmap(env.step, (0, None, None))(keys, state, action)
    quiet = vj.envs.make("RoomsMaze-v0")[0].step(KEY, state, action[:2])[0]
    np.testing.assert_allclose(obs[:, :4], np.tile(quiet, (2000, 1)))
    np.testing.assert_allclose(np.cov(obs[:, 4:].T), spread * np.eye(4), atol=0.1)
    assert not reward.any() and env.observation_space(params).shape == (8,)
    assert env.action_space(params).shape == action.shape


def test_the_noisy_tv_adds_fresh_noise_and_changes_nothing_else():
    plain, params = vj.envs.make("SparseCartPoleSwingup-v0")
    noisy, keys = vj.envs.NoisyTV(plain, 3), jax.random.split(KEY, 2000)
    state = plain.reset(KEY)[1]
    before, after = (
        jax.vmap(env.step, (0, None, None, None))(keys, state, jnp.ones(1), params)
        for env in (plain, noisy)
    )
    assert_trees_equal(before[1:5], after[1:5])
    assert noisy.observation_space(params).shape == (8,)
    for obs in (after[0], after[5]["final_observation"]):
        np.testing.assert_array_equal(obs[:, :5], before[0])
        np.testing.assert_allclose(np.cov(obs[:, 5:].T), np.eye(3), atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in gymnax.registered_envs if "MNIST" not in n])
def test_every_gymnax_task_fits_the_agent(name):
    env, params = vj.envs.make(name)
    bonus = tiny_vime(num_actions=getattr(env.action_space(params), "n", None))
    agent = small_agent(env, bonus, hidden_sizes=())
    state = jax.eval_shape(agent.init, KEY)
    assert jax.eval_shape(lambda state: agent.run(KEY, state, 1)[0], state) == state
