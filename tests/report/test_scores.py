"""How results become scores, and which of them are set side by side."""

from pathlib import Path

import numpy as np
import pytest

from vime_jax.config._experiment import resolve
from vime_jax.report._comparison import compare, entries, pooled
from vime_jax.report._exports import latex_table
from vime_jax.report._results import Group


def group(results, is_finished=True, **settings):
    config, runs = resolve(settings | {"seeds": len(results)}), slice(0, len(results))
    metrics = {"eval_return": np.array([results], float)}
    summaries = [{"eval_return": each} for each in results if is_finished]
    name = str(settings)
    return Group(name, Path(), config, {}, runs, np.ones(1), metrics, summaries=summaries)


def scores(*groups):
    return [entry.scores.tolist() for entry in entries(groups)]


def test_each_task_is_scaled_between_its_own_extremes():
    found = scores(group([-10, 0]), group([30], bonus="rnd"), group([1, 2], env="Pendulum-v1"))
    assert found == [[0, 0.25], [1], [0, 1]]


@pytest.mark.parametrize(
    ("bounds", "score"),
    [
        ({}, 0.5),
        ({"min_score": 3}, 0),
        ({"max_score": 3}, 1),
        ({"min_score": 1}, 1),
        ({"min_score": 1, "max_score": 9}, 0.25),
    ],
)
def test_equal_results_keep_the_score_of_a_bound(bounds, score):
    assert scores(group([3, 3], **bounds)) == [[score, score]]


def test_a_diverged_run_scores_nothing_and_an_unfinished_one_sets_no_scale():
    finished, training = scores(group([2, None, 4, 6]), group([99], False, bonus="rnd"))
    assert finished == [0, 0, 0.5, 1] and np.isnan(training).all()


def test_only_tasks_that_every_method_has_finished_are_compared():
    groups = [group([1], env=env, bonus=bonus) for env in "AB" for bonus in ("vime", "rnd")]
    groups += [group([1], env="C"), group([1], False, env="C", bonus="rnd")]
    assert compare(entries(groups)).tasks == ["A", "B"]


def test_folders_are_pooled_only_if_they_differ_in_nothing_but_seeds():
    together = pooled(entries([group([1]), group([2], seed=1)]), "results")
    assert [each.tolist() for each in together.values()] == [[1, 2]]
    assert len(pooled(entries([group([1]), group([2], steps=50_000)]), "results")) == 2


def test_the_table_marks_a_lost_seed_and_sets_no_ligatures_in_a_name():
    table = latex_table(entries([group([2, None], env="a---b!`")]), None)
    assert r"a-{}-{}-b!\textasciigrave{} & $2^\dagger$ \\" in table
