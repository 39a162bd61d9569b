"""Defaults that follow the number of environments."""

import dataclasses

import jax
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY, Probe, small_agent, spy_bonus, tiny_vime, train

from vime_jax import ppo, sac
from vime_jax.config._experiment import override, resolve
from vime_jax.experiment._remarks import remarks
from vime_jax.runs._toml import parse_settings, to_toml


@given(st.integers(1, 2**16), st.integers(1, 2**16))
def test_more_environments_never_get_fewer_updates_or_smaller_batches(one, other):
    few, many = (sac.Config().for_envs(count) for count in sorted((one, other)))
    for name in ("batch_size", "updates_per_step", "warmup_steps"):
        assert getattr(sac.Config(), name) <= getattr(few, name) <= getattr(many, name)
    rollouts = ppo.Config(sequence_length=64).for_envs(one)
    assert rollouts.rollout_length % 64 == 0


def test_a_given_value_stays_even_if_it_equals_the_default():
    given = dataclasses.replace(sac.Config(batch_size=128), discount=0.9).for_envs(1024)
    assert given.batch_size == 128 and given.updates_per_step > 1 and given.learning_rate < 2e-3
    assert sac.Config(learning_rate=2e-3).for_envs(1024).learning_rate == 2e-3
    assert sac.Config(buffer_size=200).for_envs(128).batch_size == 128
    assert sac.Config.preset("classic").for_envs(1024) == sac.Config.preset("classic")
    assert ppo.Config(rollout_length=256).for_envs(1024).rollout_length == 256
    assert ppo.Agent(Probe(), num_envs=1024).rollout_length < 256


def test_an_agent_takes_the_updates_that_its_environments_call_for():
    config = sac.Config(hidden_sizes=(), buffer_size=4096)
    state, _ = train(sac.Agent(Probe(), num_envs=256, config=config), 20)
    assert optax.tree.get(state.learners.opt_state, "count") == (20 - 16) * 4


def test_only_a_bonus_that_fits_a_model_waits_for_more_steps():
    def waiting(bonus, num_envs):
        unseen = jax.eval_shape(small_agent(Probe(), bonus, num_envs).init, KEY).unseen_by_bonus
        return 1 if unseen is None else len(unseen.valid)

    assert [waiting(tiny_vime(), count) for count in (4, 64, 128)] == [8, 2, 1]
    assert waiting(spy_bonus(), 4) == 1


def test_a_stored_config_keeps_its_values_and_warns_when_they_leave_too_few_updates():
    flags = {"num_envs": 1024, "steps": 1_500_000}
    assert not remarks([resolve(flags)], flags)
    stored = resolve(override(parse_settings(to_toml(resolve({})), "config.toml"), flags))
    assert (stored.sac.batch_size, stored.sac.updates_per_step) == (128, 1)
    (remark,) = remarks([stored], flags)
    assert "1,464 gradient updates" in remark


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"num_envs": 1024}, "raise steps, or raise sac.updates_per_step"),
        ({"num_envs": 1024, "steps": 10**6, "agent": "ppo", "ppo.rollout_length": 256}, "3 roll"),
        ({"num_envs": 1024, "steps": 1_500_000, "agent": "ppo"}, None),
        ({"steps": 100}, None),
    ],
)
def test_too_few_updates_are_remarked_on(flags, expected):
    found = remarks([resolve(flags)], flags)
    assert [expected in remark for remark in found] == ([True] if expected else [])
