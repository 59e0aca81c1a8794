"""`tune`: search for good settings, then measure the winner on seeds that played no part in choosing it."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from jaxrl import config
from jaxrl.analysis.comparison import score_runs
from jaxrl.core.coercion import coerce, coerce_count
from jaxrl.descriptions import NeedsOriginalError, brief, describe, differences
from jaxrl.errors import JaxrlError
from jaxrl.experiment import Experiment
from jaxrl.reporting.statistics import Estimate, estimate_iqm
from jaxrl.reporting.summary import show, show_estimate
from jaxrl.running import files
from jaxrl.running.folder import Folder
from jaxrl.running.hardware import Shard
from jaxrl.running.request import MAX_ARMS
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, train
from jaxrl.search.bayesian import Settings, Trial, search
from jaxrl.search.ranges import Dimension, Range

FIRST_TUNING_SEED = 2**31  # far from the seeds that users report on


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The winner, its `results` on fresh seeds, their `score`, and every trial."""

    settings: Settings
    experiment: Experiment
    score: Estimate
    results: Results
    trials: list[Trial]

    def __str__(self) -> str:
        chosen = [
            f"  {path} = {show(v) if isinstance(v, float) else brief(describe(v))}" for path, v in self.settings.items()
        ]
        score = f"Its objective on fresh seeds, IQM: {show_estimate(self.score)}"
        return "\n".join([f"The best of {len(self.trials):,} trials:", *chosen, score, str(self.results.summary())])

    __repr__ = __str__


def tune(
    experiment: Experiment,
    space: Mapping[str, Dimension],
    *,
    trials: int = 64,
    seeds: int = 4,
    batch: int = 8,
    grid: int | None = None,
    objective: Literal["final", "auc"] = "final",
    final_seeds: int = 32,
    out: PathLike | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Search `space`, which gives a `Range` or a list of choices for each dotted path.

    Args:
        trials: Settings that the Bayesian search tries, `batch` at a time.
        seeds: Runs of each trial. Its score is their mean, so one diverged run makes it a bad trial.
        grid: If given, a grid with this many points in each range comes first, and narrows the ranges.
        objective: The `final` return, or the area under the curve (`auc`).
        final_seeds: Fresh runs of the winner, which give the reported score.
        out: A folder for the study. Repeating the call resumes it, and `best.toml` there is ready to train.
    """
    counts = {"trials": trials, "seeds": seeds, "batch": batch, "final_seeds": final_seeds}
    trials, seeds, batch, final_seeds = (coerce_count(name, value) for name, value in counts.items())
    objective = coerce("objective", objective, Literal["final", "auc"])
    _check_space(experiment, space, grid)
    home = None if out is None else Path(out).expanduser()

    def run(name: str, chosen: Experiment, seeds: Any, sweep: list[Settings] | None = None) -> Results:
        return train(
            chosen, seeds, sweep=sweep, out=home and home / name, progress=progress, shard=(0, 1) if home else None
        )

    def scores_of(name: str, settings: list[Settings]) -> list[float]:
        distinct = {repr(each): each for each in settings}
        results = run(name, experiment, range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + seeds), list(distinct.values()))
        means = dict(zip(distinct, (score_runs(arm, objective).mean() for arm in results.by_arm()), strict=True))
        return [float(means[repr(each)]) for each in settings]

    ranges = {
        path: list(dataclasses.astuple(each)) if isinstance(each, Range) else each for path, each in space.items()
    }
    study = {
        "experiment": experiment,
        "space": ranges,
        "seeds": seeds,
        "batch": batch,
        "grid": grid,
        "objective": objective,
    }
    with _opened(home, describe(study)):
        tried = search(scores_of, space, trials, batch, grid, home and home / "study.sqlite")
        number, winner = max(enumerate(tried), key=lambda pair: pair[1].score)
        if not math.isfinite(winner.score):
            raise JaxrlError("every trial diverged; search lower learning rates")
        best = experiment.override(winner.settings)
        results = run(f"best-trial-{number}", best, final_seeds)
        if home:
            with contextlib.suppress(NeedsOriginalError):  # a file cannot hold the user's own classes
                config.write_toml(best, home / "best.toml")
    return Tuning(winner.settings, best, estimate_iqm(score_runs(results, objective)), results, tried)


def _check_space(experiment: Experiment, space: Mapping[str, Dimension], grid: int | None) -> None:
    if not space:
        raise JaxrlError("there is nothing to tune; give a range or a list of choices for at least one setting")
    if grid is not None and coerce_count("grid", grid) < 3:
        raise JaxrlError(f"a grid needs at least 3 points in each range to narrow it, not {grid}")
    for path, each in space.items():
        if not isinstance(each, Range | list) or not each:
            raise JaxrlError(f"{path} needs a jaxrl.Range or a list of at least one choice, not {each!r}")
        for value in each.grid(7) if isinstance(each, Range) else each:
            experiment.override({path: value})
    if grid and math.prod(grid if isinstance(each, Range) else len(each) for each in space.values()) > MAX_ARMS:
        raise JaxrlError(f"the grid has more than the limit of {MAX_ARMS:,} settings")


@contextlib.contextmanager
def _opened(home: Path | None, study: dict[str, Any]) -> Iterator[None]:
    """Hold the folder for this study, unless it belongs to another."""
    if home is None:
        yield
        return
    path = home / "tuning.json"
    if path.exists():
        with files.reading(path, "tune into a new folder"):
            changed = differences(json.loads(path.read_text(encoding="utf-8")), study)
        if changed:
            raise JaxrlError(f"{home} holds another study ({'; '.join(changed[:8])}); choose a new folder")
    elif taken := [name for name in ("run.json", "best.toml", "study.sqlite") if (home / name).exists()]:
        raise JaxrlError(f"{home} already has a {taken[0]} that is not this study's; choose a new folder")
    with Folder(home).claim(Shard(0, 1)):
        with files.replacing(path) as file:
            file.write(json.dumps(study, indent=1).encode())
        yield
