"""Showing a measurement's spread, and keeping its raw numbers."""

import json
from pathlib import Path

import jax
import numpy as np

from vime_jax.bench import machine

RESULTS = Path(__file__).parent / "results"


def spread(values):
    """The median, then the range."""
    low, middle, high = (
        f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        for value in np.percentile(values, [0, 50, 100])
    )
    return f"{middle} ({low} to {high})"


def record(name, content):
    """Write results/BACKEND/NAME.json, with the versions and the hardware."""
    path = RESULTS / jax.default_backend() / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    content = {"machine": machine()} | content
    entries = (
        f" {json.dumps(key)}: {json.dumps(value, default=_rounded)}"
        for key, value in content.items()
    )
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def _rounded(array):
    return np.vectorize(lambda value: float(f"{value:.5g}"))(array).tolist()
