"""`train` and `load`."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from jaxrl.core.coercion import coerce_count
from jaxrl.core.component import Component
from jaxrl.descriptions import describe, differences, fingerprint, rebuild
from jaxrl.errors import JaxrlError
from jaxrl.running import hardware, plan
from jaxrl.running.folder import Folder
from jaxrl.running.manifest import Manifest
from jaxrl.running.plan import RunId, Tile
from jaxrl.running.progress import progress_bar
from jaxrl.running.records import Arrays, Record, Run, fill_leaves, state_template
from jaxrl.running.request import Arm, Experiments, Sweep, arms_of, seeds_of
from jaxrl.running.results import Results, Timing
from jaxrl.running.workers import Workers

PathLike: TypeAlias = str | os.PathLike[str]


class Plan(NamedTuple):
    manifest: Manifest  # with the request in it
    arms: dict[int, Arm]  # by number
    tiles: list[Tile]


def train(
    experiment: Experiments,
    seeds: int | Iterable[int] = 1,
    *,
    sweep: Sweep | None = None,
    out: PathLike | None = None,
    progress: bool | None = None,
    tile: int | None = None,
    init: Results | PathLike | None = None,
    workers: int | None = None,
    shard: str | tuple[int, int] | None = None,
    callback: Callable[[Results], None] | None = None,
) -> Results:
    """Train an experiment, or a dict of named ones, with every seed.

    Args:
        seeds: A count, for seeds 0 to n − 1, or the seeds themselves.
        sweep: A grid, as lists of values by dotted path, or a list of settings.
        out: A run folder. Repeating the call resumes it; more seeds or arms train only what is new.
        progress: Whether to show a bar. By default a terminal or a notebook gets one.
        tile: The runs under one `vmap`. The same width gives the same bits; `Results.tile_widths` records it.
        init: Earlier results, or their folder. Each run starts from the last weights of the same seed there.
        workers: How many cores or GPUs to use, by default all. It never changes a result.
        shard: "i/n" trains one share of a folder. By default Slurm, `mpirun` or `jax.distributed` decides.
        callback: Called with the results of each tile as it finishes, one call at a time.
    """
    arms = arms_of(experiment, sweep)
    seed_list = seeds_of(seeds, len(arms))
    workers = None if workers is None else coerce_count("workers", workers)
    if shard is not None and out is None:
        raise JaxrlError("a shard needs a folder (out) that all the shards share")
    earlier = None if init is None else _starting_runs(as_results(init), arms, seed_list)
    if earlier:
        arms = [dataclasses.replace(arm, started_from=_origin(runs)) for arm, runs in zip(arms, earlier, strict=True)]
    folder = None if out is None else Folder(out)
    share = hardware.find_shard(shard if folder else (0, 1))

    # Planning first refuses a bad request before the folder is touched.
    planned = make_plan(arms, seed_list, tile, folder)
    with folder.claim(share) if folder else contextlib.nullcontext():
        records = []
        if folder:
            with folder.exclusive():
                if folder.read_manifest().stored != planned.manifest.stored:  # another process got there since
                    planned = make_plan(arms, seed_list, tile, folder)
                planned.manifest.write(folder.manifest_path)
            records = folder.read_records()
        numbered, pending = planned.arms, unfinished(planned.tiles[share.rank :: share.total], records)
        sources = dict(zip(numbered, earlier or [], strict=False))

        def keep(record: Record) -> None:
            records.append(record)
            if callback:
                callback(Results([Run(numbered[arm], record, row) for row, arm in enumerate(record.table["arm"])]))

        def first_weights(run: RunId) -> Arrays:
            return sources[run[0]][run[1]].weights("last")

        timing = Timing(0.0, 0.0)
        if pending:
            steps = sum(len(each.runs) * each.group.experiment.total_steps for each in pending)
            with progress_bar(sum(len(each.runs) for each in pending), steps, progress) as report:
                crew = Workers(numbered, folder, first_weights if earlier else None, report, keep)
                timing = crew.train(pending, plan.choose_workers(pending, workers))
        if folder:
            records = _write_overview(folder, planned.manifest, records, share)
    return _collect(numbered, dict.fromkeys(numbered, seed_list), records, timing)


def load(folder: PathLike, experiment: Experiments | None = None, *, using: Sequence[type] = ()) -> Results:
    """The finished runs in a folder. Loading runs no stored code.

    Curves always load. For the policies of a run with classes or functions of your own, pass the `experiment` again.
    If they are only environments, agents or replays, their classes in `using` are enough.
    """
    source = Folder(folder)
    if not source.manifest_path.is_file():
        raise JaxrlError(f"{source.path} is not a run folder: it has no {source.manifest_path.name}")
    manifest = source.read_manifest()
    if experiment is not None:
        manifest.arms = [_with_original(arm, experiment) for arm in manifest.arms]
    elif using:
        if others := [kind for kind in using if not (isinstance(kind, type) and issubclass(kind, Component))]:
            raise JaxrlError(f"using takes classes of environments, agents or replays, not {others[0]!r}")
        manifest.arms = [dataclasses.replace(arm, original=rebuild(arm.description, using)) for arm in manifest.arms]
    return _collect_all(manifest, source.read_records())


def as_results(results: Results | PathLike) -> Results:
    """Results, or those in a folder, with at least one finished run."""
    results = results if isinstance(results, Results) else load(results)
    if not results:
        raise JaxrlError("no run has finished yet; repeat the call or command to resume")
    return results


def make_plan(arms: list[Arm], seeds: list[int], width: int | None, folder: Folder | None) -> Plan:
    """Fit a request to what the folder holds. Writes nothing."""
    manifest = folder.read_manifest() if folder else Manifest()
    numbered = manifest.admit(arms, seeds, folder.path if folder else None)
    if width is not None:
        width = coerce_count("tile", width)
        for number in numbered:
            if manifest.widths.setdefault(number, width) != width:
                raise JaxrlError(f"these runs were started with tile={manifest.widths[number]}, not {width}")
    groups = plan.group_arms(numbered, len(seeds), manifest.widths)
    manifest.widths |= {number: group.width for group in groups for number in group.arms}
    manifest.note_versions(hardware.devices()[0].device_kind)
    return Plan(manifest, numbered, plan.cut_tiles(groups, seeds))


def unfinished(tiles: list[Tile], records: list[Record]) -> list[Tile]:
    """The tiles, less the runs that have a record."""
    finished = _locate(records)
    remaining = (Tile(tile.group, [run for run in tile.runs if run not in finished]) for tile in tiles)
    return [tile for tile in remaining if tile.runs]


def _write_overview(folder: Folder, manifest: Manifest, records: list[Record], share: hardware.Shard) -> list[Record]:
    """Sum up all that the folder holds, and return its records, among them those of other shards."""
    with folder.exclusive():
        if share.total > 1:
            manifest, records = folder.read_manifest(), folder.read_records()
        if whole := _collect_all(manifest, records):
            folder.write_overview(whole)
    return records


def _locate(records: list[Record]) -> dict[RunId, tuple[Record, int]]:
    return {
        (arm, seed): (record, row)
        for record in records
        for row, (arm, seed) in enumerate(record.table[["arm", "seed"]].tolist())
    }


def _collect(
    arms: Mapping[int, Arm], seeds: Mapping[int, list[int]], records: list[Record], timing: Timing | None = None
) -> Results:
    found, wanted = _locate(records), [(number, seed) for number in arms for seed in seeds[number]]
    runs = [Run(arms[number], *found[number, seed]) for number, seed in wanted if (number, seed) in found]
    return Results(runs, [(arms[number], seed) for number, seed in wanted if (number, seed) not in found], timing)


def _collect_all(manifest: Manifest, records: list[Record]) -> Results:
    return _collect(dict(enumerate(manifest.arms)), dict(enumerate(manifest.seeds)), records)


def _starting_runs(earlier: Results, arms: list[Arm], seeds: list[int]) -> list[dict[int, Run]]:
    """For each arm, the earlier run of each seed: from the only earlier arm, or else from the matching one."""
    found = []
    for arm in arms:
        matching = earlier.by_arm()
        if len(matching) > 1:
            matching = [each for each in matching if each.settings[0].items() <= arm.settings.items()]
        if len(matching) != 1:
            raise JaxrlError("init must hold one setting, or the same settings; choose one with results.where(...)")
        runs = dict(zip(matching[0].seeds.tolist(), matching[0].runs, strict=True))
        if absent := [seed for seed in seeds if seed not in runs]:
            raise JaxrlError(f"init has no run with seed {absent[0]}")
        fill_leaves(state_template(arm.experiment).params, runs[seeds[0]].weights("last"))
        found.append(runs)
    return found


def _origin(runs: dict[int, Run]) -> str:
    arm = next(iter(runs.values())).arm
    return fingerprint([arm.description, arm.started_from])


def _with_original(stored: Arm, experiments: Experiments) -> Arm:
    swept = {path: value for path, value in stored.settings.items() if path != "arm"}
    candidates = [arm.experiment for arm in arms_of(experiments)]
    for changes in ({}, swept):
        for candidate in candidates:
            with contextlib.suppress(JaxrlError):
                if describe(original := candidate.override(changes)) == stored.description:
                    return dataclasses.replace(stored, original=original)
    changed = "; ".join(differences(stored.description, describe(candidates[0]))[:8])
    raise JaxrlError(f"this is not the experiment that the folder holds: {changed}")
