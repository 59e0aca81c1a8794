"""From the arguments of `train` to a checked list of arms and seeds."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from jaxrl.core.coercion import coerce
from jaxrl.core.component import list_settings
from jaxrl.descriptions import NeedsOriginalError, brief, describe, rebuild
from jaxrl.errors import JaxrlError
from jaxrl.experiment import Experiment

MAX_RUNS = 1_000_000
MAX_ARMS = 100_000

Experiments: TypeAlias = Experiment | Mapping[str, Experiment]
Sweep: TypeAlias = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True, eq=False)
class Arm:
    """One setting of an experiment, trained with every seed."""

    settings: dict[str, Any]  # what sets it apart: its name under "arm", and its swept values by path
    description: dict[str, Any]
    original: Experiment | None = None
    threshold: float | None = None
    started_from: str | None = None  # a fingerprint of the arm whose weights it began with

    @classmethod
    def of(cls, experiment: Experiment, settings: dict[str, Any]) -> "Arm":
        return cls(settings, describe(experiment), experiment, experiment.solved_threshold)

    @functools.cached_property
    def experiment(self) -> Experiment:
        try:
            return self.original or rebuild(self.description)
        except NeedsOriginalError as error:
            remedy = "pass it again with jaxrl.load(folder, experiment), or to the command with --using MODULE:CLASS"
            raise NeedsOriginalError(f"{error}; {remedy}") from None

    @property
    def label(self) -> str:
        parts = (
            value if name == "arm" else f"{name}={brief(describe(value))}" for name, value in self.settings.items()
        )
        return ", ".join(parts)


def arms_of(experiments: Experiments, sweep: Sweep | None = None) -> list[Arm]:
    """Each experiment with each setting of the sweep."""
    if isinstance(experiments, Mapping):
        named = [({"arm": coerce("an arm's name", name, str)}, item) for name, item in experiments.items()]
    else:
        named = [({}, experiments)]
    if not named or not all(isinstance(item, Experiment) for _, item in named):
        raise JaxrlError("expected an Experiment or a dict of them; jaxrl.preset(name) gives a ready one")
    arms = []
    for (name, experiment), changes in itertools.product(named, _settings_of(sweep)):
        changed = experiment.override(changes) if changes else experiment
        checked = list_settings(changed)
        arms.append(Arm.of(changed, name | {path: checked[path][0] for path in changes}))
    _refuse_repeats("setting", [repr(describe(arm.settings)) for arm in arms])
    return arms


def seeds_of(seeds: int | Iterable[int], num_arms: int) -> list[int]:
    """Seeds 0 to n − 1 for a count n, or else the given ones."""
    if not isinstance(seeds, Iterable) or getattr(seeds, "ndim", 1) == 0:
        seeds = range(max(0, min(coerce("seeds", seeds, int), MAX_RUNS + 1)))
    chosen = [coerce("a seed", seed, int) for seed in itertools.islice(seeds, MAX_RUNS + 1)]
    if not chosen:
        raise JaxrlError("seeds must be a count of at least 1, or a list of at least one seed")
    if len(chosen) * num_arms > MAX_RUNS:
        raise JaxrlError(f"seeds × settings is more than the limit of {MAX_RUNS:,} runs")
    if not 0 <= min(chosen) <= max(chosen) < 2**32:
        raise JaxrlError(
            f"a seed must be from 0 to {2**32 - 1:,}, not {min(chosen) if min(chosen) < 0 else max(chosen)}"
        )
    _refuse_repeats("seed", chosen)
    return chosen


def _settings_of(sweep: Sweep | None) -> Sequence[Mapping[str, Any]]:
    if sweep is None:
        return [{}]
    if not sweep:
        raise JaxrlError("the sweep is empty")
    if not isinstance(sweep, Mapping):
        return coerce("sweep", sweep, tuple[Mapping, ...])
    grid = {}
    for path, values in sweep.items():
        grid[path] = [] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
        if not grid[path]:
            raise JaxrlError(f"the sweep over {path} needs a list of at least one value, not {values!r}")
    if math.prod(map(len, grid.values())) > MAX_ARMS:
        raise JaxrlError(f"the grid has more than the limit of {MAX_ARMS:,} settings")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def _refuse_repeats(kind: str, items: list[Any]) -> None:
    item, count = collections.Counter(items).most_common(1)[0]
    if count > 1:
        raise JaxrlError(f"the {kind} {item} is given {count} times, which would count the same runs as independent")
