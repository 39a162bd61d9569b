"""What the commands say of a set of runs."""

from typing import Any

import numpy as np

from vime_jax.config._experiment import describe_point
from vime_jax.report._statistics import iqm_interval

MOST_LINES = 20
NO_SCORE = "there is no score, since no evaluation episode was finite and ended"


def print_points(outcomes: list[tuple[dict[str, Any], Any]], measure: str = "return") -> None:
    by_point: dict[str, list[float]] = {}
    for point, value in outcomes:
        by_point.setdefault(describe_point(point), []).append(np.nan if value is None else value)
    for label, values in by_point.items():
        if len(values) > 1 or len(outcomes) > MOST_LINES:
            middle, low, high = iqm_interval(values)
            missing = np.isnan(values).sum()
            lost = f"; {missing} more diverged or had no score" if missing else ""
            print(
                f"{label or 'All'}: interquartile mean {measure} {middle:.4g} ({low:.4g} to "
                f"{high:.4g}) over {len(values) - missing} seeds{lost}."
            )


def run_name(seed: int, point: dict[str, float]) -> str:
    if not point:
        return f"seed {seed}"
    return f"seed {seed} ({describe_point(point)})"
