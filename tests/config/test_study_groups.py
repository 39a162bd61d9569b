"""Dividing a study's settings into the groups that share a program."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vime_jax.cli import _flags
from vime_jax.experiment._commands import plan

FILE = """
steps = 5000
seeds = 3

[tasks."Car, <b>"]
env = "SparseMountainCar-v0"
steps = 9000

[tasks.short-pendulum]
env = "Pendulum-v1"
env_params.max-steps-in-episode = 10

[methods.vime]

[methods.wide-rnd]
bonus = "rnd"
steps = 7000
sweep.rnd.hidden_sizes = [[64], [64, 64]]
"""


def groups(file=None, **settings):
    return plan(file, settings)[0]


def swept(*words):
    return _flags.sweep_settings([each.split() for each in words])


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 3))
def test_rates_share_a_program_and_every_combination_is_run_once(sizes, rates, seeds):
    sweep = {"sac.batch_size": np.arange(1, sizes + 1), "sac.discount": np.linspace(0, 1, rates)}
    found = groups(sweep=sweep, seeds=seeds)
    runs = {
        (group.config.sac.batch_size, point["sac.discount"], seed)
        for group in found
        for seed, point in group.config.runs()
    }
    assert len(found) == sizes and len(runs) == sizes * rates * seeds


def test_a_setting_makes_no_copies_of_a_group_that_has_no_use_for_it():
    sweep = swept("bonus vime none", "sac.eta 1 3", "vime.hidden-sizes 8 16,16 []")
    found = groups(**sweep)
    assert [group.config.run_count for group in found] == [2, 2, 2, 1]
    assert [group.config.vime.hidden_sizes for group in found[:3]] == [(8,), (16, 16), ()]
    assert found[-1].point == {"bonus": "none"}


def test_arguments_go_to_your_bonus_and_counts_get_programs_of_their_own():
    sweep = swept("bonus vime ideas:counts", "bonus_args.bins 3 4", "bonus_args.pay 1 2")
    with warnings.catch_warnings(action="error"):
        ours, *own = groups(**sweep, bonus_args={"metric": "m"}, vime={"prior_sigma": 0.1})
    assert not ours.config.bonus_args and ours.config.run_count == 1
    assert [group.config.bonus_args for group in own] == [
        {"metric": "m", "bins": n} for n in (3, 4)
    ]
    assert own[0].config.sweep == {"bonus_args.pay": [1, 2]}


def test_an_environments_counts_are_static_and_its_rates_are_not():
    sweep = swept("env_params.max_steps_in_episode 10 20", "env_params.g 9 10")
    found = groups(env="Pendulum-v1", **sweep)
    assert [group.config.env_params["max_steps_in_episode"] for group in found] == [10, 20]
    assert found[0].config.run_count == 2


def test_switches_presets_and_auto_can_be_swept_and_defaults_follow():
    assert [g.config.sac.explorer for g in groups(**swept("sac.explorer yes off"))] == [True, False]
    assert [g.config.sac.eta for g in groups(**swept("sac.eta auto 3"))] == [None, 3]
    assert [g.config.sac.n_step for g in groups(**swept("preset default classic"))] == [8, 1]
    few, many = groups(steps=10**7, **swept("num_envs 16 1024"))
    assert few.config.sac.updates_per_step < many.config.sac.updates_per_step


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_a_file_crosses_its_tasks_with_its_methods_and_flags_come_last(tmp_path, text):
    (file := tmp_path / "study.toml").write_bytes(text.encode())
    found = groups(file)
    assert [group.config.steps for group in found] == [9000, 7000, 7000, 5000, 7000, 7000]
    assert found[0].point == {"task": "Car, <b>", "method": "vime"}
    assert (found[0].name, found[-1].name) == ("Car-b-_vime", "short-pendulum_wide-rnd_64-64")
    assert found[-1].config.env_params == {"max_steps_in_episode": 10}
    assert {group.config.steps for group in groups(file, steps=4000)} == {4000}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (swept("bonus vime rdn"), "unknown bonus 'rdn'"),
        (swept("bonus vime vime"), "repeats a value"),
        (swept("bonus"), "must be a list of values"),
        (swept("out a b"), "belongs to the whole study"),
        (swept("sac.batch_size 8 0"), "batch_size must be at least 1"),
        (swept("ppo.epochs 1 2"), "no effect with agent sac"),
        ({"sweep": {"env": "Pendulum-v1"}}, "must be a list of values"),
        ({"tasks": ["Pendulum-v1"]}, "must hold named tables"),
        ({"methods": {"a": {"out": "x"}}}, "belongs to the whole study"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(settings, message):
    with pytest.raises(ValueError, match=message):
        groups(**settings)
