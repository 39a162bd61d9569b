"""What was typed is what was meant, takes effect, or is remarked upon."""

import jax
import pytest
from probes import KEY

import vime_jax as vj
from vime_jax.cli import _flags
from vime_jax.config._experiment import resolve
from vime_jax.experiment._remarks import remarks
from vime_jax.experiment._task import Task
from vime_jax.runs._toml import AS_IN_FORMAT_1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("words", ["sac.eta 1 3 10", "sac.eta=1,3,10", "sac.eta 1, 3, 10,"])
def test_a_sweep_is_split_at_spaces_or_commas(words):
    assert _flags.sweep_settings([words.split()]) == {"sweep.sac.eta": [1, 3, 10]}


def test_a_pair_that_could_be_one_decimal_is_remarked_upon():
    with pytest.warns(UserWarning, match="0,5 is two values"):
        assert _flags.sweep_settings([["sac.eta", "0,5"]]) == {"sweep.sac.eta": [0, 5]}


@pytest.mark.parametrize(
    ("text", "value"), [("[8,9.5]", [8, 9.5]), (" [8, 9.5, ]", [8, 9.5]), ("8,5", "8,5"), ("8", 8)]
)
def test_only_brackets_make_a_list_of_a_parameter(text, value):
    assert _flags._parse_several(text) == value


@pytest.mark.parametrize(("text", "reward"), [("no", 1), ("Off", 1), ("false", 1), ("yes", 2)])
def test_a_word_for_a_truth_value_reaches_an_environment_as_one(text, reward):
    env, params = vj.envs.make("probes:switched", is_generous=text)
    assert env.step(KEY, env.reset(KEY, params)[1], jax.numpy.zeros(1), params)[2] == reward


@pytest.mark.parametrize("text", ["no", "None", "0,5", "[1, 2]"])
def test_text_that_looks_like_another_type_is_remarked_upon(text):
    with pytest.warns(UserWarning, match="env_args.label is passed as the text"):
        vj.envs.make("probes:switched", label=text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rnd.embedding_size": 8}, "rnd.embedding_size has no effect with bonus vime"),
        ({"bonus": "none", "sac.recent_share": 0.9}, "no effect with bonus none"),
        ({"preset": "classic", "vime.frequency": 2}, "no effect with vime.exact false"),
        ({"sweep.vime.likelihood_sigma": [1, 2]}, "no effect with vime.likelihood gaussian"),
        ({"sac.hidden_sizes": []}, "sac.hidden_sizes is empty, so that network is linear"),
    ],
)
def test_a_setting_in_a_file_that_does_nothing_is_remarked_upon(settings, message):
    (remark,) = remarks([resolve(settings)], flags=())
    assert message in remark


@pytest.mark.parametrize("saved", [{}, AS_IN_FORMAT_1], ids=["current", "format 1"])
@pytest.mark.parametrize("preset", ["default", "classic", "paper"])
@pytest.mark.parametrize("bonus", ["vime", "none", "rnd"])
def test_a_saved_config_draws_no_remarks(saved, preset, bonus):
    assert not remarks([resolve(saved | {"preset": preset, "bonus": bonus})], flags=())


def test_a_parameter_that_the_environment_never_reads_is_found():
    changes = {"masscart": 2.0, "gravity": 1.0, "x_threshold": 1.0, "max_steps_in_episode": 9}
    settings = {f"env_params.{name}": value for name, value in changes.items()}
    config = resolve(settings | {"env": "CartPole-v1", "sweep.env_params.force_mag": [1, 2]})
    assert Task(config).unread_params() == ["masscart"]
