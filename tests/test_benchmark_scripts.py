"""The parts of the benchmarks that count rather than time."""

import importlib
import json
from pathlib import Path

import pytest

from vime_jax import bench


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return importlib.import_module


def test_the_roofline_counts_one_product_of_a_loop(script):
    roofline = script("roofline")
    rows, width = 256, 64
    counts = roofline.counts(bench.repeated(*roofline.product(rows, width), 1))
    assert counts["flops"] == pytest.approx(2 * rows * width**2, rel=0.01)
    operands_and_result = 4 * (2 * rows * width + width**2)
    assert counts["bytes"] >= operands_and_result


@pytest.mark.parametrize(("stored", "kept"), [(3, 3), (10, 0)])
def test_only_an_unfinished_timing_is_continued(script, tmp_path, stored, kept):
    path, turn = tmp_path / "timing.json", {"ours": 1.0, "rejax": None}
    path.write_text(json.dumps({"seconds": [turn] * stored}))
    assert script("time_to_solve").unfinished_turns(path) == [turn] * kept
