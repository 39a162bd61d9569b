"""Replay keeps each observation once, and takes no more room than the run can fill."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY, Lamp, Probe, small_agent, train
from reference import assert_trees_equal

import vime_jax as vj
from vime_jax.agents.sac._frames import Frames

FRAMES = Frames.for_steps(steps_held=6, steps_taken=None)
add_frames = jax.jit(FRAMES.add)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=30))
def test_a_step_that_is_held_reads_back_its_own_two_observations(flags):
    buffer, steps, obs = FRAMES.init(np.zeros(1, "f"), 1), [], 1.0
    for valid, ended in flags:
        pair = np.float32([[obs], [obs + 1]]) * valid
        buffer, *references = add_frames(buffer, *pair[:, None], *np.array([[valid], [ended]]))
        steps += [(pair, jnp.concatenate(references))] * valid
        obs += 100 if ended else 1
    for age, (pair, references) in enumerate(reversed(steps)):
        if is_held := FRAMES.is_held(buffer, references[0]):
            np.testing.assert_array_equal(FRAMES.read(buffer, references, pair[0]), pair)
        assert is_held or age > 2 or not all(valid for valid, _ in flags)


def wide(horizon):
    """Its third step has no finite reward."""
    return Probe(
        horizon=horizon,
        move=lambda state, action: state.x + action[0],
        reward=lambda state, action: jnp.where(state.time == 2, jnp.nan, action[0]),
        observe=lambda x: jnp.sin(x + jnp.arange(32)),
    )


@pytest.mark.slow
def test_storing_observations_once_halves_the_buffer_and_changes_nothing_else():
    def trained(store_once):
        agent = small_agent(wide(horizon=9), buffer_size=256, store_once=store_once)
        state, _ = train(agent, 150)
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(state.buffer))
        return size, (state.learners, agent.visited(KEY, state, 9))

    (once_size, once), (twice_size, twice) = trained(True), trained(False)
    assert once_size < 0.7 * twice_size
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), once, twice)


@pytest.mark.slow
def test_a_buffer_cut_to_the_run_changes_no_result():
    def trained(max_steps):
        config = vj.sac.Config(hidden_sizes=(), batch_size=8, warmup_steps=0, buffer_size=4096)
        agent = vj.sac.Agent(wide(horizon=1), num_envs=4, config=config, max_steps=max_steps)
        state, _ = train(agent, 20)
        return state.buffer["frames"][0].shape[1], state.learners

    (short, cut), (long, whole) = trained(80), trained(None)
    assert (short, long) == (42, 1154)
    assert_trees_equal(cut, whole)


def test_images_get_a_buffer_and_a_pool_of_modest_size():
    agent = vj.sac.Agent(Lamp("image", 64), bonus=vj.vime())
    state = jax.eval_shape(agent.init, KEY)
    assert sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state)) < 4e8


@pytest.mark.slow
def test_an_extended_run_grows_its_rings_and_equals_the_unbroken_one(tmp_path):
    settings = {
        "env": "probes:Lamp",
        "env_args": {"side": 8},
        "num_envs": 4,
        "log_points": 1,
        "sac": {"hidden_sizes": [4], "batch_size": 8, "warmup_steps": 16},
        "vime": {"hidden_sizes": [2], "encoding_size": 4, "num_features": 8},
    }
    vj.experiment.train(**settings, steps=1600, out=tmp_path / "whole")
    vj.experiment.train(**settings, steps=200, out=tmp_path / "extended")
    vj.experiment.resume(tmp_path / "extended", steps=1600)
    assert_trees_equal(*(vj.experiment.load_policy(tmp_path / n) for n in ("whole", "extended")))
