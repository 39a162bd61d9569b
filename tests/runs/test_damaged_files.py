"""A run folder's text files after a kill, an editor or a spreadsheet has had them."""

import csv
import shutil
from pathlib import Path

import pytest
from commands import command, snapshot

from vime_jax.config._experiment import resolve
from vime_jax.report import _results
from vime_jax.runs import _metrics_file, _stored

METRICS = "run,seed,env_steps,eval_return\n0,0,10,1\n1,1,10,3\n0,0,20,5\n1,1,20,7.25\n"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        Path(__file__).parent.parent / "stored_runs" / "format-1", tmp_path / "run"
    )


def edit(path, change):
    path.write_text(change(path.read_text()))


def curve(folder, text):
    (folder / "metrics.csv").write_bytes(text.encode())
    (group,) = _results.read_groups(folder, resolve({"seeds": 2}), "", ["eval_return"])
    return dict(zip(*group.curve("eval_return")[:2], strict=True))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("metrics.csv", lambda text: text.replace(",", ";"), "between commas"),
        ("metrics.csv", lambda text: text[:-1] + ",1\n", "cells in line"),
        ("metrics.csv", lambda text: text[:-30] + "\n", "cells in line"),
        ("metrics.csv", lambda text: text[:-1] + "x\n", "could not convert"),
        ("summary.json", lambda text: "{}", "no proper"),
        ("summary.json", lambda text: "[]", "no proper"),
        ("summary.json", lambda text: text.replace('"eval_return"', '"x"'), "eval_return"),
        ("summary.json", lambda text: text[:50], "not valid JSON"),
        ("config.toml", lambda text: text.replace("\nseed = ", "\nseed = 7"), "trained with seed"),
    ],
)
def test_damage_is_named_with_its_file_and_nothing_changes(folder, name, change, message):
    edit(folder / name, change)
    (folder / ".lock").touch()
    before = snapshot(folder)
    for arguments in (["resume", folder], ["report", folder, "--out", folder / "report"]):
        status, _, err = command(*arguments)
        assert status == 2 and str(folder / name) in err and message in err
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-30], "is cut short"),
        (lambda text: "".join(text.splitlines(keepends=True)[:2]), "ends before step 1,200"),
    ],
)
def test_a_report_says_on_its_page_that_metrics_are_missing(folder, change, message):
    edit(folder / "metrics.csv", change)
    status, _, err = command("report", folder, "--out", folder / "report")
    assert status == 0 and message in err
    assert message in (folder / "report" / "report.html").read_text()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        METRICS,
        "\ufeff" + METRICS.replace("\n", "\r\n"),
        METRICS.replace(",", ", ") + "\n,,,\n",
        METRICS.replace("eval_return", '"eval_return"').replace("10", "1E+01"),
        "run,seed,env_steps,eval_return\n1,1,20,7.25\n0,0,20,5\n1,1,10,3\n0,0,10,1\n",
    ],
)
def test_metrics_as_people_save_them_give_the_same_curve(tmp_path, text):
    assert list(curve(tmp_path, text).items()) == [(10, 2), (20, 6.125)]


@pytest.mark.parametrize("text", [METRICS.removesuffix("1,1,20,7.25\n"), METRICS + "0,0,20,5\n"])
def test_a_step_without_one_row_for_each_seed_is_not_averaged(tmp_path, text):
    with pytest.warns(UserWarning, match="one row for each run at 1 step.*first 20"):
        assert curve(tmp_path, text) == {10: 2}


def test_a_last_cell_that_may_be_cut_is_named(tmp_path):
    with pytest.warns(UserWarning, match="last cell may be cut"):
        curve(tmp_path, METRICS[:-2])


def test_new_rows_follow_the_columns_of_the_file(tmp_path):
    (tmp_path / "metrics.csv").write_text("q,env_steps,seed,run,mine\n0.5,10,3,0,1\n")
    _metrics_file.append_metrics(tmp_path, [{"run": 0, "seed": 3, "env_steps": 20, "q": 0.25}])
    with (tmp_path / "metrics.csv").open() as file:
        assert list(csv.reader(file))[-1] == ["0.25", "20", "3", "0", ""]


def test_a_policy_needs_neither_metrics_nor_summary_to_be_sound(folder):
    for name in ("metrics.csv", "summary.json"):
        (folder / name).write_bytes(b"\xff\xfe")
    assert _stored.open_run(folder)[1].steps == 1200
