"""Summaries over seeds and tasks that outliers do not decide (Agarwal et al. 2021).

The paper is arXiv 2108.13264. Scores are an array of seeds for each task, and every task counts
alike however many seeds it has. An interval is a 95% percentile bootstrap, which resamples the
seeds within each task.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 2000
_ENDS = (2.5, 97.5)

Scores = Sequence[np.ndarray]


class Estimate(NamedTuple):
    middle: float
    low: float
    high: float


def iqm(values: ArrayLike, weights: ArrayLike = 1) -> np.ndarray:
    """The mean of the middle half of the weight, along the last axis. An edge counts in part."""
    order = np.argsort(values, axis=-1)
    ordered = np.take_along_axis(np.asarray(values, float), order, -1)
    shares = _middle_shares(np.take_along_axis(np.broadcast_to(weights, order.shape), order, -1))
    # Measured from a middle value, equal values give exactly that value.
    middle = ordered[..., ordered.shape[-1] // 2]
    return middle + np.sum((ordered - middle[..., None]) * shares, axis=-1)


def iqm_interval(values: ArrayLike) -> Estimate:
    """The interquartile mean of the finite `values`."""
    return Estimate(*iqm_intervals(np.asarray(values, float)[None])[:, 0].tolist())


def iqm_intervals(rows: np.ndarray) -> np.ndarray:
    """`iqm_interval` of each row, as [3, rows]."""
    is_finite, estimates = np.isfinite(rows), np.full((3, len(rows)), np.nan)
    ordered, counts = np.sort(np.where(is_finite, rows, np.nan)), is_finite.sum(axis=1)
    for count in set(counts.tolist()) - {0}:
        values = ordered[counts == count, :count]
        low = high = middle = iqm(values)
        if count > 1:
            offsets = (values - middle[:, None]) @ _resampled_shares(count).T
            low, high = middle + np.percentile(offsets, _ENDS, axis=1)
        estimates[:, counts == count] = middle, low, high
    return estimates


def aggregate_iqm(scores: Scores) -> Estimate:
    """The interquartile mean of all the runs."""
    weights, resampled = _run_weights(scores), np.hstack(_resampled(scores))
    return _estimate(iqm(np.hstack(scores), weights), iqm(resampled, weights))


def aggregate_mean(scores: Scores) -> Estimate:
    weights = _run_weights(scores)
    return _estimate(np.hstack(scores) @ weights, np.hstack(_resampled(scores)) @ weights)


def improvement(ours: Scores, theirs: Scores) -> Estimate:
    """The chance that a run of `ours` beats one of `theirs` on a random task. A tie is a half."""
    rng, chances, resampled = np.random.default_rng(0), [], []
    for a, b in zip(ours, theirs, strict=True):
        wins = (a[:, None] > b) + 0.5 * (a[:, None] == b)
        chances.append(wins.mean())
        left, right = (_draws(rng, len(each)) / len(each) for each in (a, b))
        resampled.append(np.sum(left @ wins * right, axis=1))
    return _estimate(np.mean(chances), np.mean(resampled, axis=0))


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold, and its interval: [3, thresholds]."""
    rng = np.random.default_rng(0)
    is_above = np.hstack(scores)[:, None] > thresholds
    weighted = _run_weights(scores)[:, None] * is_above
    resampled = np.hstack([_draws(rng, len(seeds)) for seeds in scores]) @ weighted
    return np.vstack([weighted.sum(axis=0), np.percentile(resampled, _ENDS, axis=0)])


def _middle_shares(weights: np.ndarray) -> np.ndarray:
    """What each of some ordered values counts towards the mean of the middle half."""
    upper = np.cumsum(weights, axis=-1) / weights.sum(axis=-1, keepdims=True)
    return 2 * np.diff(np.clip(upper, 0.25, 0.75), prepend=0.25)


@functools.lru_cache(maxsize=8)
def _resampled_shares(count: int) -> np.ndarray:
    """A resample only reweights the ordered values, so one matrix serves every set of this size."""
    return _middle_shares(_draws(np.random.default_rng(0), count))


def _draws(rng: np.random.Generator, count: int) -> np.ndarray:
    """How often each resample holds each of `count` values."""
    return rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)


def _resampled(scores: Scores) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.choice(seeds, (_RESAMPLES, len(seeds))) for seeds in scores]


def _run_weights(scores: Scores) -> np.ndarray:
    return np.hstack([np.full(len(seeds), 1 / len(seeds)) for seeds in scores]) / len(scores)


def _estimate(middle: ArrayLike, resampled: ArrayLike) -> Estimate:
    low, high = np.percentile(np.asarray(resampled), _ENDS)
    return Estimate(float(np.asarray(middle)), float(low), float(high))
