"""One score for each run, by which arms can be compared."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from jaxrl.core.errors import JaxrlError
from jaxrl.results.results import Results
from jaxrl.results.text import counted
from jaxrl.stats import curves
from jaxrl.stats.estimates import ranked

Metric: TypeAlias = Literal["final", "auc", "steps"]
Scorer: TypeAlias = Callable[[Results], ArrayLike]


def score_arms(arms: Sequence[Results], metric: Metric | Scorer) -> tuple[list[np.ndarray], str | None]:
    """Each arm's scores, where higher is better and a diverged run has −∞, and a note if some evaluations are left out.

    A curve counts only at the steps at which every arm was evaluated.
    """
    if callable(metric) or metric == "final":
        return [ranked(np.where(arm.diverged, np.nan, _plain_scores(arm, metric))) for arm in arms], None
    rounding = max(arm.arm.description["num_envs"] for arm in arms)
    shared = curves.shared_evaluations([arm.steps[0] for arm in arms], rounding)
    steps = arms[0].steps[:1, shared[0]]
    if not steps.size:
        raise JaxrlError(
            f"these arms were never evaluated at the same step, so {metric!r} cannot compare them; "
            "give them equal steps and evaluations"
        )
    scores = []
    for arm, places in zip(arms, shared, strict=True):
        returns = arm.returns[:, places]
        found = curves.area(steps, returns) if metric == "auc" else -curves.first_success(steps, arm.solved[:, places])
        scores.append(ranked(np.where(np.isnan(returns[:, -1]), np.nan, found)))
    if all(arm.steps.shape[1] == steps.size for arm in arms):
        return scores, None
    return (
        scores,
        f"Only the {counted(steps.size, 'evaluation')} that all sides share count, up to step {steps[0, -1]:,}.",
    )


def _plain_scores(arm: Results, metric: Metric | Scorer) -> np.ndarray:
    scores = np.asarray(metric(arm), float) if callable(metric) else arm.final_returns
    if scores.shape != (len(arm),):
        raise JaxrlError(f"the metric must give one number for each of {len(arm):,} runs, not {scores.shape}")
    return scores
