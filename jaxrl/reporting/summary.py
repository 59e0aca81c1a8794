"""The summary of a set of runs, as text and as data."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl.reporting.statistics import Estimate, Share, estimate_iqm, ranked, share

_MAZE_CRITERIA = {
    "reaches_goal": "reaches the goal in at least 80% of episodes",
    "short_path": "path at most 1.5× the shortest",
    "q_falls": "max Q falls with distance (ρ ≤ −0.8)",
    "learned": "all three",
}


@dataclasses.dataclass(frozen=True)
class ArmSummary:
    """The final greedy return of one setting, over its seeds."""

    label: str
    settings: dict[str, Any]
    runs: int
    steps: int
    iqm: Estimate
    worst: float
    best_weights_iqm: Estimate
    agent_iqms: list[Estimate]  # empty unless there are several agents, whose mean return is `iqm`
    threshold: float | None
    solved: Share | None
    diverged: int
    grades: dict[str, float]  # the median of each over the runs that have one
    criteria: dict[str, Share]

    @classmethod
    def of(
        cls,
        *,
        label: str,
        settings: dict[str, Any],
        steps: int,
        returns: np.ndarray,
        best_returns: np.ndarray,
        diverged: np.ndarray,
        threshold: float | None,
        grades: Mapping[str, np.ndarray],
        agent_returns: list[np.ndarray],
    ) -> "ArmSummary":
        grades = {name: np.where(diverged, np.nan, values) for name, values in grades.items()}
        return cls(
            label=label,
            settings=settings,
            runs=len(returns),
            steps=steps,
            iqm=estimate_iqm(returns),
            worst=float(ranked(returns).min()),
            best_weights_iqm=estimate_iqm(np.where(diverged, np.nan, best_returns)),
            agent_iqms=list(map(estimate_iqm, agent_returns)),
            threshold=threshold,
            solved=None if threshold is None else share(ranked(returns) >= threshold),
            diverged=int(diverged.sum()),
            grades={name: _median(values) for name, values in grades.items()},
            criteria={name: share(passed) for name, passed in maze_criteria(grades).items()},
        )

    def __str__(self) -> str:
        rows = {"Final return, IQM": f"{show_estimate(self.iqm)}, worst run {show(self.worst)}"}
        rows |= {f"  of agent {agent}": show_estimate(each) for agent, each in enumerate(self.agent_iqms)}
        rows["Best weights, IQM"] = f"{show_estimate(self.best_weights_iqm)} on fresh episodes"
        if self.solved:
            rows[f"Solved (≥ {self.threshold:g})"] = show_share(self.solved)
        rows["Diverged"] = f"{self.diverged:,} of {self.runs:,}"
        lines = [f"{name:<22}{text}" for name, text in rows.items()]
        title = f"{self.runs:,} run{'s' * (self.runs != 1)} of {self.steps:,} steps"
        return "\n  ".join([f"{self.label}: {title}" if self.label else title, *lines, *self._maze_lines()])

    def _maze_lines(self) -> list[str]:
        if not self.criteria:
            return []
        grades = self.grades
        return [
            "Maze criteria",
            *(f"  {_MAZE_CRITERIA[name]:<46}{show_share(passed)}" for name, passed in self.criteria.items()),
            "The median run",
            f"  from the start:  {grades['success']:.1%} reach the goal, path ratio {show(grades['path_ratio'])}",
            f"  from every cell: {grades['success_all_starts']:.1%} reach the goal, "
            f"path ratio {show(grades['path_ratio_all_starts'])}",
            f"  rank correlation {show(grades['q_correlation'])}, mean |Q − Q*| {show(grades['q_error'])}",
        ]


@dataclasses.dataclass(frozen=True)
class Summary:
    """A summary for each setting. With only one, its fields can be read directly, as in `summary.iqm`."""

    arms: list[ArmSummary]
    missing: int  # runs that were asked for and have not finished

    def __getattr__(self, name: str) -> Any:
        if name in ArmSummary.__dataclass_fields__ and len(self.arms) == 1:
            return getattr(self.arms[0], name)
        raise AttributeError(f"no {name!r} here; a summary of several settings has one for each of its `arms`")

    def __str__(self) -> str:
        lines = [str(arm) for arm in self.arms] if len(self.arms) <= 1 else [format_table(self.table())]
        if self.missing:
            lines.append(f"{self.missing:,} more runs are not finished; repeat the call or command to resume.")
        return "\n".join(lines)

    __repr__ = __str__

    def table(self) -> list[list[str]]:
        """A header, and a row for each setting."""
        rows = [
            [arm.label, f"{arm.runs:,}", show_estimate(arm.iqm), show_share(arm.solved), f"{arm.diverged:,}"]
            for arm in self.arms
        ]
        return [["Setting", "Runs", "Final return, IQM", "Solved", "Diverged"], *rows]

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with None for every number that is not finite."""
        return _plain({"missing": self.missing, "arms": [vars(arm) for arm in self.arms]})


def maze_criteria(grades: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Whether each run meets each criterion for having learned a maze."""
    if "path_ratio" not in grades:
        return {}
    passed = [grades["success"] >= 0.8, grades["path_ratio"] <= 1.5, grades["q_correlation"] <= -0.8]
    return dict(zip(_MAZE_CRITERIA, [*passed, np.all(passed, axis=0)], strict=True))


def show(number: float) -> str:
    return "n/a" if math.isnan(number) else f"{number:,.0f}" if 1e4 <= abs(number) < 1e9 else f"{number:.4g}"


def show_estimate(estimate: Estimate) -> str:
    bounds = (
        "no interval from one seed"
        if math.isnan(estimate.low)
        else f"95% CI {show(estimate.low)} to {show(estimate.high)}"
    )
    return f"{show(estimate.value)} ({bounds})"


def show_share(found: Share | None) -> str:
    if found is None:
        return "n/a"
    return f"{found.hits:,} of {found.total:,} = {found.value:.1%} (95% CI {found.low:.1%} to {found.high:.1%})"


def format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else math.nan


def _plain(value: Any) -> Any:
    value = value._asdict() if isinstance(value, Estimate | Share) else value
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
