"""Estimates over seeds, with 95% intervals. A score that is NaN belongs to a diverged run, and ranks worst."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

RESAMPLES = 2_000
# With fewer, every seed may miss a failure that is common enough to move the IQM, and no interval could show it.
FEWEST_SEEDS = 8


class Estimate(NamedTuple):
    """A value and its interval. The bounds are NaN with under 8 seeds, since they would not cover 95%."""

    value: float
    low: float
    high: float


class Share(NamedTuple):
    """`hits` of `total`, with the exact (Clopper-Pearson) interval of their ratio."""

    hits: int
    total: int
    value: float
    low: float
    high: float


def ranked(scores: ArrayLike) -> np.ndarray:
    """The scores as floats, with −∞ for those of diverged runs."""
    scores = np.asarray(scores, float)
    return np.where(np.isnan(scores), -np.inf, scores)


def iqm(scores: ArrayLike) -> np.ndarray:
    """The interquartile mean over the first axis: the mean without the lowest and the highest quarter."""
    ordered = np.sort(ranked(scores), axis=0)
    cut = len(ordered) // 4
    return ordered[cut : len(ordered) - cut].mean(axis=0)


def resampled_iqms(scores: ArrayLike) -> np.ndarray:
    """The IQM of each bootstrap resample of the first axis."""
    ordered = np.sort(ranked(scores), axis=0)
    weights, failed = _resample_weights(len(ordered)), np.isinf(ordered)
    centre = np.where(failed, 0.0, ordered)[len(ordered) // 2]  # equal scores stay exactly equal
    iqms = centre + weights @ np.where(failed, 0.0, ordered - centre).astype(np.float32)
    return np.where(weights @ failed.astype(np.float32) > 0, -np.inf, iqms)


def interval(resampled: np.ndarray, *seeds: int) -> tuple[np.ndarray, np.ndarray]:
    """The percentile interval, with its tails widened for few seeds so that it covers 95% (Hesterberg 2015).

    `seeds` has the size of each stratum that was resampled.
    """
    if sum(seeds) < FEWEST_SEEDS or min(seeds) < 2:
        return np.full(resampled.shape[1:], np.nan), np.full(resampled.shape[1:], np.nan)
    narrowing = math.sqrt(min(seeds) / (min(seeds) - 1))
    tail = special.ndtr(-narrowing * special.stdtrit(sum(seeds) - len(seeds), 0.975))
    ordered, outside = np.sort(resampled, axis=0), int(tail * len(resampled))
    return ordered[outside], ordered[-1 - outside]


def estimate_iqm(scores: ArrayLike) -> Estimate:
    """The interquartile mean of a score for each run, with its 95% bootstrap interval. NaN ranks worst."""
    value = float(iqm(scores))
    low, high = interval(resampled_iqms(scores), len(ranked(scores)))
    return Estimate(value, float(np.minimum(low, value)), float(np.maximum(high, value)))


def share(flags: ArrayLike) -> Share:
    hits, total = int(np.sum(flags)), int(np.size(flags))
    low = special.betaincinv(hits, total - hits + 1, 0.025) if hits else 0.0
    high = special.betaincinv(hits + 1, total - hits, 0.975) if hits < total else 1.0
    return Share(hits, total, hits / total, float(low), float(high))


@functools.lru_cache(maxsize=2)
def _resample_weights(seeds: int) -> np.ndarray:
    """For each resample, the weight in its IQM of each rank. One product then replaces a sort for each resample."""
    generator, cut = np.random.default_rng(0), seeds // 4
    weights = np.empty((min(RESAMPLES, max(200, 10**8 // seeds)), seeds), np.float32)
    for row in weights:
        counts = np.bincount(generator.integers(seeds, size=seeds), minlength=seeds)
        row[:] = np.diff(np.clip(np.cumsum(counts), cut, seeds - cut), prepend=cut) / (seeds - 2 * cut)
    return weights
