"""The package as users get it: its import, its wheel, its documented examples and its main job."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from vime_jax.config._experiment import resolve
from vime_jax.experiment._commands import plan
from vime_jax.runs._toml import read_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def test_help_has_examples_and_does_not_load_jax():
    script = "import sys; sys.modules['jax'] = None; from vime_jax.cli import main; main()"
    for arguments in (["--help"], ["train", "--help"]):
        assert b"examples:" in subprocess.check_output([sys.executable, "-c", script, *arguments])


def test_import_is_light_and_changes_no_jax_setting():
    script = """
import sys, jax
before = dict(jax.config.values)
from vime_jax import bnn, rnd, vime
print([name for name in before if jax.config.values[name] != before[name]])
print([name for name in ("gymnax", "distrax", "orbax", "matplotlib") if name in sys.modules])
"""
    assert python("-c", script).split() == ["[]", "[]"]


@pytest.mark.slow
def test_the_main_job_solves_mountain_car_from_a_built_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "vime_jax", source / "vime_jax")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        modules = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("vime_jax/**/*.py")}
        assert {"vime_jax/py.typed", *modules} <= set(wheel.namelist())
        wheel.extractall(site)

    environment = os.environ | {"PYTHONPATH": str(site), "XLA_FLAGS": ""}
    out = python("-m", "vime_jax", "train", cwd=tmp_path, env=environment)
    (folder,) = (tmp_path / "runs").iterdir()
    (run,) = json.loads((folder / "summary.json").read_text())["runs"]
    assert run["env_steps"] == 100_000 and run["eval_return"] >= 90
    assert folder.name in out


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


def test_the_generated_pages_are_current():
    for name, write in runpy.run_path(ROOT / "docs" / "generate.py")["PAGES"].items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == write(), "run make docs"


def test_the_documented_config_is_valid(tmp_path):
    (tmp_path / "example.toml").write_text(blocks(ROOT / "docs" / "experiments.md", "toml")[0])
    assert resolve(read_settings(tmp_path / "example.toml")).seeds == 4


def test_the_documented_study_and_those_of_the_benchmark_are_valid(tmp_path):
    (tmp_path / "study.toml").write_text(blocks(ROOT / "docs" / "studies.md", "toml")[0])
    assert sum(group.config.run_count for group in plan(tmp_path / "study.toml", {})[0]) == 60
    for file in (ROOT / "benchmarks" / "studies").iterdir():
        assert plan(file, {})[0][0].point.keys() >= {"task", "method"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
