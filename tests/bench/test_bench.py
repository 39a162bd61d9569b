"""`vime-jax bench`, and the loop on other platforms. No test here asserts a speed."""

import json

import jax
import numpy as np
import pytest
from commands import command

from vime_jax.bench import _timing, _workloads


@pytest.mark.slow
def test_it_prints_and_stores_each_case_and_skips_what_cannot_fit(tmp_path):
    flags = "--parts gain elbo envs sac --num-envs 4 --runs 1 5e7 --widths 4 --batch-size 8"
    status, out, err = command("bench", *flags.split(), "--seconds", 0.01, "--out", tmp_path)
    assert status == 0, err
    content = json.loads((tmp_path / "bench.json").read_text())
    *measured, skipped = content["results"]
    assert [row["part"] for row in measured] == ["gain", "elbo", "envs", "sac"]
    for row in measured:
        assert len(row["rates"]) == 5 and f"{np.median(row['rates']):,.0f}" in out
    assert (measured[-1]["updates_per_step"], measured[-1]["batch_size"]) == (1, 8)
    assert "GB" in skipped["skipped"] and content["machine"]["jax"] == jax.__version__
    assert (tmp_path / "bench.png").exists()
    assert "did you mean gain" in command("bench", "--parts", "gian")[2]


def test_a_rate_is_the_work_done_over_the_time_taken(monkeypatch):
    timer = _timing.Timer(_timing.Workload(lambda: np.int32(0), lambda done, n: done + n, units=7))
    # A clock on which each repeat takes a millisecond.
    monkeypatch.setattr(_timing.time, "perf_counter", lambda: 1e-3 * int(timer._state))
    assert timer.rate(0.5) == pytest.approx(7000)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_loop_lowers_for_accelerators_without_host_callbacks(platform):
    workload = _workloads.training({"seeds": 2})
    traced = jax.jit(workload.advance).trace(jax.eval_shape(workload.init), np.int32(1))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "dot_general" in text
    assert not [word for word in ("callback", "infeed", "outfeed", "host_transfer") if word in text]
