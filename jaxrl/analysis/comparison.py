"""Is one setting better than another?"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from jaxrl.core.coercion import coerce
from jaxrl.errors import JaxrlError
from jaxrl.reporting import contrasts
from jaxrl.reporting.contrasts import Contrast, Stratum
from jaxrl.reporting.statistics import Estimate, ranked
from jaxrl.reporting.summary import show_estimate
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, as_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Metric: TypeAlias = Literal["final", "auc", "steps"]
Scorer: TypeAlias = Callable[[Results], ArrayLike]
Verdict: TypeAlias = Literal["better", "worse", "no clear difference", "too few seeds to tell"]
Side: TypeAlias = Results | PathLike | Mapping[str, Results | PathLike]

_METRIC_NAMES = {"final": "final return", "auc": "mean return over the curve", "steps": "steps to solve"}
_LEVEL = 0.05
_ENOUGH_SEEDS = 16


@dataclasses.dataclass(frozen=True)
class Row:
    """One setting against the baseline. `p_value` is corrected by Holm's method for the number of rows."""

    label: str
    seeds: int
    paired: bool
    difference: Estimate  # of the IQMs, this setting's minus the baseline's
    mean_difference: Estimate  # of the means, which suits rare failures and scores that are 0 or 1
    improvement: Estimate  # the chance that a run of this setting beats a run of the baseline
    p_value: float
    verdict: Verdict


@dataclasses.dataclass(frozen=True)
class Comparison:
    """With one row, its fields can be read directly, as in `comparison.verdict`."""

    metric: str
    baseline: str
    rows: list[Row]
    scores: dict[str, np.ndarray]

    def __getattr__(self, name: str) -> object:
        if name in Row.__dataclass_fields__ and len(self.rows) == 1:
            return getattr(self.rows[0], name)
        raise AttributeError(f"no {name!r} here; a comparison of several settings has one for each of its `rows`")

    def __str__(self) -> str:
        lines = [f"Against {self.baseline}, on the {self.metric}:"]
        for row in self.rows:
            lines += [
                f"{row.label}: {row.verdict} (p = {row.p_value:.2g}, {row.seeds:,} {'paired ' * row.paired}seeds)",
                f"  difference in IQM           {show_estimate(row.difference)}",
                f"  probability of improvement  {show_estimate(row.improvement)}",
            ]
        return "\n".join(lines)

    __repr__ = __str__

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw performance profiles: the share of runs at or above each score."""
        from jaxrl.reporting import plots

        return plots.saved(plots.profiles_figure(self.scores, self.metric), path)


def compare(candidates: Side, baseline: Side | None = None, metric: Metric | Scorer = "final") -> Comparison:
    """Compare each setting in `candidates` with a baseline: other results, an arm's name, or by default the first arm.

    `metric` is the `final` return, the area under the curve (`auc`), the `steps` to solve, or a function
    that gives a score for each run of one setting's results, where higher is better. To aggregate over several
    environments, pass two dicts with results for each; their scores are then scaled to 0..1.
    """
    metric = metric if callable(metric) else coerce("metric", metric, Metric)
    tasks = candidates if isinstance(candidates, Mapping) else {"": candidates}
    if isinstance(baseline, Mapping) and set(baseline) != set(tasks):
        raise JaxrlError(f"both sides need the same environments, not {list(tasks)} and {list(baseline)}")
    sides = [_sides(tasks[task], baseline[task] if isinstance(baseline, Mapping) else baseline) for task in tasks]
    if len({tuple(arms) for arms, _, _ in sides}) != 1:
        raise JaxrlError("every environment needs the same arms")
    names, base_name = list(sides[0][0]), sides[0][1]
    table: dict[str, list[np.ndarray]] = {name: [] for name in [*names, base_name]}
    for arms, _, base in sides:
        scores = [score_runs(each, metric) for each in [*arms.values(), base]]
        for column, each in zip(table.values(), contrasts.make_finite(scores, scale=len(sides) > 1), strict=True):
            column.append(each)
    found = []
    for name in names:
        per_task = zip(table[name], table[base_name], sides, strict=True)
        strata = [_stratum(ours, theirs, arms[name], base) for ours, theirs, (arms, _, base) in per_task]
        found.append(contrasts.contrast(strata))
    adjusted = contrasts.holm([each.p_value for each in found])
    sign = -1 if metric == "steps" and len(sides) == 1 else 1
    rows = [_row(*parts, sign) for parts in zip(names, found, adjusted, strict=True)]
    title = "given score" if callable(metric) else _METRIC_NAMES[metric]
    if len(sides) > 1:
        title += f", scaled so that 1 is best in each of {len(sides)} environments"
    return Comparison(title, base_name, rows, {name: sign * np.concatenate(each) for name, each in table.items()})


def score_runs(results: Results, metric: Metric | Scorer) -> np.ndarray:
    """A score for each run of one setting, where higher is better and a diverged run has −∞."""
    if callable(metric):
        scores = np.asarray(metric(results), float)
        if scores.shape != (len(results),):
            raise JaxrlError(f"the metric must give one number for each of {len(results):,} runs, not {scores.shape}")
    elif metric == "steps":
        scores = -results.steps_to_solve
    else:
        scores = results.final_returns if metric == "final" else results.mean_returns
    return ranked(np.where(results.diverged, np.nan, scores))


def _sides(
    candidates: Results | PathLike, baseline: Results | PathLike | None
) -> tuple[dict[str, Results], str, Results]:
    arms = {arm.arm.label or _name(candidates, "the candidate"): arm for arm in as_results(candidates).by_arm()}
    if baseline is None or (isinstance(baseline, str) and baseline in arms):
        name = baseline or next(iter(arms), "")
        if len(arms) < 2:
            raise JaxrlError("a comparison needs two settings; pass a baseline, or results with several arms")
        base = arms.pop(name)
    else:
        base = as_results(baseline)
        name = base.arm.label or _name(baseline, "the baseline")
        arms = {label: arm for label, arm in arms.items() if arm.arm is not base.arm} or arms
    return arms, f"{name} (baseline)" if name in arms else name, base


def _name(side: Results | PathLike, otherwise: str) -> str:
    return otherwise if isinstance(side, Results) else str(side)


def _stratum(ours: np.ndarray, theirs: np.ndarray, candidate: Results, baseline: Results) -> Stratum:
    if set(candidate.seeds) != set(baseline.seeds):
        return Stratum(ours, theirs, paired=False)
    return Stratum(ours[np.argsort(candidate.seeds)], theirs[np.argsort(baseline.seeds)], paired=True)


def _row(label: str, found: Contrast, p_value: float, sign: int) -> Row:
    def signed(estimate: Estimate) -> Estimate:
        value, *bounds = (sign * number + 0.0 for number in estimate)
        return Estimate(value, *bounds[::sign])

    verdict: Verdict
    if p_value < _LEVEL:
        verdict = "better" if found.improvement.value > 0.5 else "worse"
    else:
        verdict = "no clear difference" if found.seeds >= _ENOUGH_SEEDS else "too few seeds to tell"
    differences = signed(found.difference), signed(found.mean_difference)
    return Row(label, found.seeds, found.paired, *differences, found.improvement, p_value, verdict)
