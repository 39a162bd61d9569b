"""A user's own bonus, agent and networks, through the command line."""

import shutil
import signal

import jax
import numpy as np
import pytest
from commands import assert_same_run, column, command, finish, send, start, summary

from vime_jax import experiment, light_rng

BASE = """--env probes:push_right --num-envs 4 --eval-episodes 4 --log-points 4 --steps 404
    --checkpoint-seconds 0""".split()  # noqa: SIM905
AGENTS = {
    "sac": ["--sac.warmup-steps", 16, "--sac.batch-size", 8, "--sac.buffer-size", 64],
    "ppo": [
        "--ppo.rollout-length",
        8,
        "--ppo.epochs",
        2,
        "--ppo.memory-size",
        2,
        "--ppo.minibatches",
        2,
    ],
}
NETWORKS = ["--actor", "ideas:Gated", "--critic", "ideas:Gated"]
CLIMB = ["train", *BASE, "--agent", "ideas:Climber", "--bonus", "ideas:position", "--seeds", 2]
CLIMB += ["--sweep", "agent_args.rate", 0, 1, "--bonus-features", "ideas:Doubling"]


def succeed(*arguments):
    status, out, err = command(*arguments)
    assert status == 0, err
    return out + err


def rewound(folder, copy):
    """A copy of `folder` that was killed before its last checkpoint."""
    shutil.copytree(folder, copy)
    shutil.rmtree(copy / "checkpoints" / "404")
    (copy / "summary.json").unlink()
    return copy


@pytest.mark.parametrize("agent", ["sac", pytest.param("ppo", marks=pytest.mark.slow)])
def test_own_bonus_and_networks_sweep_resume_and_export(agent, tmp_path):
    folder, cache = tmp_path / "run", ["--compile-cache", tmp_path / "cache"]
    own = ["--bonus", "ideas:counts", "--bonus-args.bins", 3, "--sweep", "bonus-args.pay", 0, 2]
    flags = [*BASE, "--agent", agent, *AGENTS[agent], *own, *NETWORKS, *cache]
    assert "no effect" not in succeed("train", *flags, "--out", folder)
    assert column(folder, "bonus_cells")[-1].tolist() == [3, 3]
    assert column(folder, "bonus")[-1, 0] == 0 < column(folder, "bonus")[-1, 1]

    succeed("resume", rewound(folder, tmp_path / "copy"), *cache)
    assert_same_run(folder, tmp_path / "copy")

    policy, earned = experiment.load_policy(folder, 1), 0
    memory = policy.initial_memory()
    for x in range(5):
        memory, action = policy.step(memory, np.float32([x]))
        earned += action.item()
    assert earned == pytest.approx(summary(folder)["runs"][1]["eval_return"], abs=1e-4)


@pytest.fixture(scope="module")
def climbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("climbed")
    succeed(*CLIMB, "--out", folder)
    return folder


def test_a_third_agent_gets_sweeps_evaluation_export_and_a_report(climbed, tmp_path):
    returns = [run["eval_return"] for run in summary(climbed)["runs"]]
    assert returns[:2] == [0, 0] and np.isfinite(column(climbed, "slope")).all()
    np.testing.assert_allclose(experiment.evaluate(climbed, episodes=1)[:, 0], returns, atol=1e-5)
    assert 5 * experiment.load_policy(climbed, 3)(np.zeros(1)) == pytest.approx(returns[3])
    assert returns[2] != returns[3] != 0
    page = experiment.report(climbed, out=tmp_path).read_text()
    assert "ideas:Climber" in page and "agent_args.rate=1" in page


@pytest.mark.slow
def test_a_third_agent_is_killed_and_resumed(climbed, tmp_path):
    process = start(*CLIMB, "--out", tmp_path)
    send(process, signal.SIGKILL, once=lambda: any(tmp_path.glob("checkpoints/[0-9]*")))
    finish(process, -signal.SIGKILL)
    assert not (tmp_path / "summary.json").exists()
    finish(start("resume", tmp_path))
    assert_same_run(tmp_path, climbed)


@pytest.mark.slow
@pytest.mark.parametrize("shard", ["runs", "envs"])
def test_ppo_continues_alike_on_four_devices(shard, tmp_path):
    flags = [*BASE, "--agent", "ppo", *AGENTS["ppo"], "--bonus", "ideas:step_in_episode"]
    succeed("train", *flags, "--seeds", 3, "--out", tmp_path / "run")
    copy = rewound(tmp_path / "run", tmp_path / "copy")
    finish(start("resume", copy, "--shard", shard, devices=4))
    for name in ("eval_return", "critic_loss", "bonus"):
        np.testing.assert_allclose(column(copy, name), column(tmp_path / "run", name), rtol=2e-3)


def test_make_run_repeats_a_run_of_train(climbed):
    settings = {"env": "probes:push_right", "agent": "ideas:Climber", "bonus": "ideas:position"}
    run = experiment.make_run(1, **settings, bonus_features="ideas:Doubling", num_envs=4, steps=404)
    state, _ = jax.jit(run.agent.run)(run.run_key, run.agent.init(run.init_key), run.iterations)
    action = run.agent.policy(state)(np.zeros(1))
    np.testing.assert_allclose(action, experiment.load_policy(climbed, 3)(np.zeros(1)), atol=1e-4)


def test_our_generator_can_be_switched_off():
    def generators(is_on, **settings):
        run = experiment.make_run(env="probes:push_right", agent="ppo", bonus="rnd", **settings)
        with light_rng(is_on):
            state = jax.eval_shape(run.agent.init, run.init_key)
            return str(jax.make_jaxpr(run.agent.run, 2)(run.run_key, state, 1))

    assert "key<light>" in generators(True) and "key<light>" not in generators(False)
    assert "key<light>" not in generators(True, light_rng=False)


def test_the_switch_reaches_training(climbed, tmp_path):
    succeed(*CLIMB, "--light-rng", "false", "--out", tmp_path)
    assert np.all(column(tmp_path, "slope") != column(climbed, "slope"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agent pp0", "unknown agent 'pp0'; did you mean ppo"),
        ("--bonus ideas", "unknown bonus 'ideas'; choose from vime"),
        ("--bonus ideas:nothing", "cannot load bonus 'ideas:nothing'"),
        ("--bonus builtins:dict", "must return a vj.Bonus, got dict"),
        ("--bonus ideas:counts --bonus-args.bin 3", "unexpected keyword argument 'bin'"),
        ("--bonus ideas:counts --bonus-args.num-actions 3", "the runner gives that argument"),
        ("--bonus ideas:counts --sweep bonus_args.bins 3.0 4.0", "is a traced float"),
        ("--bonus none --sweep bonus_args.pay 1 2", "no effect with bonus none"),
        ("--agent ppo --sweep sac.eta 1 2", "no effect with agent ppo"),
        ("--agent ppo --ppo.rollout-length 102", "nothing would be learned"),
        (
            "--bonus none --actor ideas:TooNarrow",
            "TooNarrow must map [batch, features] to [batch, 2]",
        ),
        ("--agent ideas:Climber --actor ideas:Gated", "unexpected keyword argument 'actor'"),
        ("--agent ideas:ClosesOverItsWeights --bonus none", "not close over them"),
        ("--agent ideas:HasABareFunction --bonus none", "must be a pytree of arrays"),
        ("--agent ideas:Climber --bonus ideas:counts --bonus-args.metric a\nb", "is one line"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(flags, message, tmp_path):
    status, _, err = command("train", *BASE, *flags.split(" "), "--out", tmp_path / "run")
    assert status == 2 and message in err and not any(tmp_path.iterdir()), err
