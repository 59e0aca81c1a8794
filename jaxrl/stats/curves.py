"""One number for each run's curve. Arrays are [run, evaluation]."""

from collections.abc import Sequence

import numpy as np


def area(steps: np.ndarray, returns: np.ndarray) -> np.ndarray:
    """The mean of each curve over its steps."""
    spans = np.diff(steps, prepend=0)
    return np.sum(returns * spans, axis=1, where=spans > 0) / steps[:, -1]


def first_success(steps: np.ndarray, solved: np.ndarray) -> np.ndarray:
    """The step of each run's first solved evaluation, or one evaluation past the last if it has none."""
    return np.where(solved, steps, steps[:, -1:] + steps[:, :1]).min(axis=1)


def shared_evaluations(schedules: Sequence[np.ndarray], slack: int) -> list[np.ndarray]:
    """For each list of steps, the places of those that every list has too, give or take less than `slack`."""
    first = schedules[0]
    nearest = [np.searchsorted((steps[1:] + steps[:-1]) / 2, first) for steps in schedules]
    shared = np.all(
        [np.abs(steps[places] - first) < slack for steps, places in zip(schedules, nearest, strict=True)], axis=0
    )
    return [places[shared] for places in nearest]
