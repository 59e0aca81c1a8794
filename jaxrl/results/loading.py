"""From a folder's records to `Results`."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterable, Mapping, Sequence

from jaxrl.config.descriptions import describe, has_own_code, rebuild
from jaxrl.config.differences import are_alike, listed
from jaxrl.core.coercion import coerce
from jaxrl.core.component import is_part_class
from jaxrl.core.errors import JaxrlError
from jaxrl.results.results import Results
from jaxrl.store import migrations
from jaxrl.store.arms import Arm
from jaxrl.store.files import PathLike
from jaxrl.store.folder import Folder
from jaxrl.store.identity import codes_of
from jaxrl.store.manifest import Manifest
from jaxrl.store.names import RunId
from jaxrl.store.records import Record, Run
from jaxrl.training.experiment import Experiment


def load(
    folder: PathLike, experiment: Experiment | Mapping[str, Experiment] | None = None, *, using: Sequence[type] = ()
) -> Results:
    """The finished runs in a folder. Loading runs no stored code.

    Curves always load. For the policies of a run with classes or functions of your own, pass the `experiment` again.
    If they are only environments, agents or replays, their classes in `using` are enough.
    """
    source = Folder(folder)
    if not source.manifest_path.is_file():
        raise JaxrlError(f"{source.path} is not a run folder: it has no {source.manifest_path.name}")
    manifest = source.read_manifest()
    if experiment is not None:
        given = experiment if isinstance(experiment, Mapping) else {"": experiment}
        given = {name: coerce("experiment", each, Experiment) for name, each in given.items()}
        manifest.arms = _with_originals(manifest.arms, [_candidates(arm, given) for arm in manifest.arms])
    elif using:
        if others := [kind for kind in using if not is_part_class(kind)]:
            raise JaxrlError(f"using takes classes of environments, agents or replays, not {others[0]!r}")
        manifest.arms = _with_originals(manifest.arms, [[rebuild(arm.description, using)] for arm in manifest.arms])
    return collect_all(manifest, source.read_records(manifest.arms).values())


def as_results(results: Results | PathLike) -> Results:
    """Results, or those in a folder, with at least one finished run."""
    results = results if isinstance(results, Results) else load(results)
    if not results:
        raise JaxrlError("no run has finished yet; repeat the call or command to resume")
    return results


def collect(arms: Mapping[int, Arm], wanted: Sequence[RunId], records: Iterable[Record]) -> Results:
    found = {run: (record, row) for record in records for row, run in enumerate(record.columns.runs)}
    runs = [Run(arms[run[0]], *found[run]) for run in wanted if run in found]
    return Results(runs, [(arms[number], seed) for number, seed in wanted if (number, seed) not in found])


def collect_all(manifest: Manifest, records: Iterable[Record]) -> Results:
    wanted = [(number, seed) for number, seeds in enumerate(manifest.seeds) for seed in seeds]
    return collect(dict(enumerate(manifest.arms)), wanted, records)


def _candidates(stored: Arm, given: Mapping[str, Experiment]) -> list[Experiment]:
    """The given experiments that may be the arm's, as they are or with its swept values; that of its name first."""
    ordered = sorted(given, key=lambda name: name != stored.name)
    found = [given[name] for name in ordered]
    if stored.swept and not has_own_code(describe(stored.swept)):
        for name in ordered:
            with contextlib.suppress(JaxrlError):
                found.append(given[name].override(stored.swept))
    alike = [each for each in found if are_alike(stored.description, describe(each))]
    return alike or found


def _with_originals(arms: list[Arm], candidates: list[list[Experiment]]) -> list[Arm]:
    candidates = [[_as_trained(arm, each) for each in own] for arm, own in zip(arms, candidates, strict=True)]
    codes = iter(codes_of([experiment for each in candidates for experiment in each]))
    offers = [[Arm.of(experiment, {}, next(codes)) for experiment in each] for each in candidates]
    return list(map(_with_original, arms, offers))


def _as_trained(stored: Arm, experiment: Experiment) -> Experiment:
    implied = migrations.implied_settings(stored.description, experiment)
    return experiment.override(implied) if implied else experiment


def _with_original(stored: Arm, offers: list[Arm]) -> Arm:
    fitting = [offer for offer in offers if not stored.changed_settings(offer)]
    if not fitting:
        changed = min(map(stored.changed_settings, offers), key=len)
        raise JaxrlError(f"this is not the experiment that the folder holds: {listed(changed)}")
    chosen = min(fitting, key=lambda offer: len(stored.changed_code(offer)))
    if "policy" in (chosen.code.changes_since(stored.codes) or ()):
        name = type(chosen.experiment.agent).__name__
        raise JaxrlError(f"the code with which {name} acts has changed, so it would not give the trained policies")
    if changed := stored.changed_code(chosen):
        warnings.warn(f"{listed(changed)} since these runs were trained", stacklevel=4)
    return dataclasses.replace(stored, original=chosen.experiment)
