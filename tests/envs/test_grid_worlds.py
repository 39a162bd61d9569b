"""The adapters of xminigrid, navix and Craftax, step for step against the bare libraries."""

import sys

import jax
import numpy as np
import pytest
from PIL import Image

import vime_jax as vj

KEY = jax.random.key(0)


def walk(env, params, steps, actions=None):
    """Each step's key, state before, action and result, at random unless given `actions`."""
    step, (_, state) = jax.jit(env.step), env.reset(KEY, params)
    if actions is None:
        actions = np.random.default_rng(0).integers(env.num_actions, size=steps)
    for key, action in zip(jax.random.split(KEY, steps), np.int32(actions), strict=True):
        result = step(key, state, action, params)
        yield key, state, action, result
        state = result[1]


@pytest.mark.slow
def test_minigrid_steps_as_the_library_does():
    xminigrid = pytest.importorskip("xminigrid")
    env, params = vj.envs.make("MiniGrid-DoorKey-5x5")
    bare, bare_params = xminigrid.make("MiniGrid-DoorKey-5x5")
    step, reset = jax.jit(bare.step), jax.jit(bare.reset)
    theirs, ends, pockets = reset(bare_params, KEY), set(), set()
    for key, _, action, (obs, state, reward, *flags, info) in walk(env, params, 4000):
        theirs, final = step(bare_params, theirs, action), info["final_observation"]
        assert np.array_equal(final["view"], theirs.observation) and final["view"].dtype == np.uint8
        assert np.array_equal(final["pocket"], theirs.state.agent.pocket)
        assert abs(reward - theirs.reward) < 1e-6 and any(flags) == theirs.last()
        assert flags[0] == (theirs.discount == 0)
        pockets.add(int(final["pocket"][0]))
        if any(flags):
            ends.add(bool(flags[0]))
            theirs = reset(bare_params, jax.random.fold_in(key, 1))
            assert np.array_equal(obs["view"], theirs.observation) and state.time == 0
    assert ends == {True, False} and len(pockets) == 2 and state.visits.sum() == 4000


@pytest.mark.slow
def test_navix_steps_as_the_library_does():
    navix = pytest.importorskip("navix")
    env, params = vj.envs.make("Navix-Empty-5x5-v0", max_steps=40)
    bare = navix.make("Navix-Empty-5x5-v0", max_steps=40)
    step, reset = jax.jit(bare.step), jax.jit(bare.reset)
    theirs, ends, space = reset(KEY), set(), env.observation_space(params)
    for key, _, action, (obs, _, reward, *flags, info) in walk(env, params, 1500):
        theirs = step(theirs, action)
        assert np.array_equal(info["final_observation"], theirs.observation)
        assert reward == theirs.reward and flags[0] == theirs.is_termination()
        assert any(flags) == theirs.is_done() and np.all(np.asarray(obs) <= space.high)
        if any(flags):
            ends.add(bool(flags[0]))
            theirs = reset(jax.random.fold_in(key, 1))
            assert np.array_equal(obs, theirs.observation)
    assert ends == {True, False}


@pytest.mark.slow
def test_craftax_steps_as_the_library_does():
    library = pytest.importorskip("craftax.craftax_env")
    env, params = vj.envs.make("Craftax-Classic-Symbolic-v1")
    bare = library.make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=False)
    bare_params = bare.default_params.replace(max_timesteps=150)
    (_, theirs), ends = bare.reset(KEY, bare_params), set()
    for key, _, action, result in walk(env, params.replace(max_steps_in_episode=150), 1200):
        obs, _, reward, terminated, truncated, info = result
        final, theirs, their_reward, done, _ = bare.step(key, theirs, action, bare_params)
        np.testing.assert_allclose(info["final_observation"], final, atol=1e-6)
        assert abs(reward - their_reward) < 1e-6 and (terminated | truncated) == done
        assert truncated == (theirs.timestep == 150)
        if done:
            ends.add(bool(truncated))
            first, theirs = bare.reset(jax.random.fold_in(key, 1), bare_params)
            np.testing.assert_allclose(obs, first, atol=1e-6)
    assert ends == {True, False}


def test_every_listed_minigrid_task_exists():
    xminigrid = pytest.importorskip("xminigrid")
    listed = {name for name in vj.envs.names() if name.startswith("MiniGrid")}
    assert listed == {n for n in xminigrid.registered_environments() if n.startswith("MiniGrid")}


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("MiniGrid-Unlock", "xminigrid", "minigrid"),
        ("Navix-Empty-5x5-v0", "navix", "navix"),
        ("Craftax-Symbolic-v1", "craftax.craftax_env", "craftax"),
    ],
)
def test_a_missing_extra_is_one_line_that_says_what_to_install(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf'^{name} needs .* pip install "\.\[{extra}\]".*\Z'):
        vj.envs.make(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ({"env": "MiniGrid-Empty-5x5", "agent": "ppo"}, 5),
        ({"env": "DeepSea-bsuite", "env_args": {"size": 6}, "bonus": "none"}, 6),
    ],
    ids=["MiniGrid", "DeepSea"],
)
def test_a_grid_world_trains_and_is_drawn(tmp_path, settings, side):
    pytest.importorskip("xminigrid")
    folder, experiment = tmp_path / "run", vj.experiment
    experiment.train(**settings, steps=640, eval_episodes=2, log_points=1, out=folder)
    (visits,) = np.load(folder / "checkpoints/640/visit_map.npy")
    assert visits.shape == (side, side)
    if side == 5:
        assert visits.sum() == visits[1:-1, 1:-1].sum() == 640
    else:
        assert visits.sum() > 0 and not np.triu(visits, 1).any()
    with Image.open(experiment.save_gif(folder, tmp_path / "episode.gif")) as gif:
        assert len(np.unique(np.asarray(gif))) > 1
    with Image.open(experiment.save_visits(folder, tmp_path / "map.png", episodes=2)) as png:
        assert png.format == "PNG"
    assert (experiment.report(folder, out=tmp_path / "page").parent / "coverage.png").exists()
