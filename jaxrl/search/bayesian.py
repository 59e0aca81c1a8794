"""Bayesian search in batches, on Optuna's tree-structured Parzen estimator."""

import contextlib
import functools
import itertools
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from sqlalchemy import NullPool
from sqlalchemy.exc import DBAPIError

from jaxrl.core.errors import JaxrlError
from jaxrl.search.ranges import Dimension, Range

Settings: TypeAlias = dict[str, Any]
Objective: TypeAlias = Callable[[str, list[Settings]], Sequence[float]]
"""From a batch's name and its settings to their scores, where higher is better."""


class Trial(NamedTuple):
    stage: str
    settings: Settings
    score: float


def search(
    objective: Objective,
    space: Mapping[str, Dimension],
    trials: int,
    batch: int,
    grid: int | None = None,
    database: Path | None = None,
    seed: int = 0,
) -> list[Trial]:
    """Every trial of an optional grid with `grid` points in each range, and of the search around its best cell.

    With a `database` the search resumes, and makes the trials that an unbroken one would.
    """
    tried = []
    if grid:
        axes = [each.grid(grid) if isinstance(each, Range) else each for each in space.values()]
        cells = [dict(zip(space, values, strict=True)) for values in itertools.product(*axes)]
        tried = [Trial("grid", *pair) for pair in zip(cells, objective("grid", cells), strict=True)]
        best = max(tried, key=lambda trial: trial.score).settings
        space = {
            path: each.around(best[path], grid) if isinstance(each, Range) else each for path, each in space.items()
        }
    distributions = {path: _distribution(each) for path, each in space.items()}
    known = [trial for trial in tried if _lies_within(trial.settings, space)]

    with _study(database) as stored:
        for first in range(0, trials, batch):
            numbers = range(first, min(first + batch, trials))
            done = stored.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
            if len(done) < numbers.stop:
                history = [_finished(_encode(each.settings, space), distributions, each.score) for each in known]
                asked = _ask(history + done[:first], distributions, len(numbers), batch, seed + first)
                scores = objective(f"trials-{first}-{numbers[-1]}", [_decode(params, space) for params in asked])
                new = [_finished(params, distributions, score) for params, score in zip(asked, scores, strict=True)]
                stored.add_trials(new[len(done) - first :])
        done = stored.get_trials(deepcopy=False, states=[TrialState.COMPLETE])[:trials]
    return tried + [Trial("search", _decode(trial.params, space), trial.values[0]) for trial in done]


@contextlib.contextmanager
def _study(database: Path | None) -> Iterator[optuna.Study]:
    verbosity, storage = optuna.logging.get_verbosity(), None
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        if database:  # the path goes past the URL, in which ? and % have meanings
            connect = functools.partial(sqlite3.connect, database)
            storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": connect, "poolclass": NullPool})
        yield optuna.create_study(study_name="search", storage=storage, direction="maximize", load_if_exists=True)
    except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error, "orig", None) or getattr(error.__cause__, "orig", error)
        remedy = (
            "; delete it and repeat this, which trains no trial again" if type(cause) is sqlite3.DatabaseError else ""
        )
        raise JaxrlError(f"cannot use {database}: {cause}{remedy}") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


def _ask(
    history: list[Any], distributions: dict[str, BaseDistribution], count: int, batch: int, seed: int
) -> list[Settings]:
    """The next trials as a function of the finished ones alone, so that a broken batch is asked for again unchanged."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(n_startup_trials=batch, multivariate=True, constant_liar=True, seed=seed)
    scratch = optuna.create_study(sampler=sampler, direction="maximize")
    scratch.add_trials(history)
    return [scratch.ask(distributions).params for _ in range(count)]


def _finished(params: Settings, distributions: dict[str, BaseDistribution], score: float) -> Any:
    return optuna.trial.create_trial(params=params, distributions=distributions, value=score)


def _distribution(dimension: Dimension) -> BaseDistribution:
    if not isinstance(dimension, Range):
        return CategoricalDistribution(range(len(dimension)))  # by place, since Optuna stores only scalars
    if dimension.scale == "integer":
        return IntDistribution(int(dimension.low), int(dimension.high))
    return FloatDistribution(dimension.low, dimension.high, log=dimension.scale == "log")


def _lies_within(settings: Settings, space: Mapping[str, Dimension]) -> bool:
    return all(each.low <= settings[path] <= each.high for path, each in space.items() if isinstance(each, Range))


def _encode(settings: Settings, space: Mapping[str, Dimension]) -> Settings:
    return {
        path: settings[path] if isinstance(each, Range) else each.index(settings[path]) for path, each in space.items()
    }


def _decode(params: Settings, space: Mapping[str, Dimension]) -> Settings:
    return {path: params[path] if isinstance(each, Range) else each[params[path]] for path, each in space.items()}
