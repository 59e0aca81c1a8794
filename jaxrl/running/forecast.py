"""What a call of `train` would take, without making it."""

import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from jaxrl.running import plan
from jaxrl.running.folder import Folder
from jaxrl.running.plan import Tile
from jaxrl.running.programs import compile_all
from jaxrl.running.request import Arm, Experiments, Sweep, arms_of, seeds_of
from jaxrl.running.tile_run import TileRun
from jaxrl.running.train import PathLike, make_plan, unfinished


class Forecast(NamedTuple):
    """`memory` is what the tiles under way and the results add to the process, in bytes."""

    runs: int
    compiles: int
    workers: int
    memory: int
    seconds: float

    def __str__(self) -> str:
        duration = f"{self.seconds:,.0f} s" if self.seconds < 600 else f"{self.seconds / 3600:,.1f} h"
        return (
            f"{self.runs:,} runs to train on {self.workers} workers, with {self.compiles} programs to compile, "
            f"{self.memory / 1e6:,.0f} MB for tiles and results, and about {duration}"
        )


def forecast(
    experiment: Experiments,
    seeds: int | Iterable[int] = 1,
    *,
    sweep: Sweep | None = None,
    out: PathLike | None = None,
    tile: int | None = None,
    workers: int | None = None,
) -> Forecast:
    """Plan the runs that `out` lacks, and time a moment of the heaviest tile. Writes nothing."""
    arms, folder = arms_of(experiment, sweep), None if out is None else Folder(out)
    _, numbered, tiles = make_plan(arms, seeds_of(seeds, len(arms)), tile, folder)
    pending = unfinished(tiles, folder.read_records() if folder else [])
    if not pending:
        return Forecast(0, 0, 0, 0, 0.0)
    devices, heaviest = plan.choose_workers(pending, workers), max(pending, key=_work)
    compile_seconds, tile_seconds = _time(heaviest, numbered, devices)
    compiles = len({each.group for each in pending})
    under_way = len(devices) * max(each.group.width * each.group.footprint.memory for each in pending)
    results = sum(2 * len(each.runs) * each.group.footprint.weights for each in pending)
    training = tile_seconds * max(1, sum(map(_work, pending)) / _work(heaviest) / len(devices))
    runs = sum(len(each.runs) for each in pending)
    return Forecast(runs, compiles, len(devices), under_way + results, compiles * compile_seconds + training)


def _work(tile: Tile) -> int:
    experiment = tile.group.experiment
    return tile.group.width * tile.group.footprint.flops * experiment.updates_after(experiment.total_steps)


def _time(tile: Tile, arms: dict[int, Arm], devices: list[Any]) -> tuple[float, float]:
    """The seconds to compile a tile's programs, and to train it while every worker is busy."""
    experiment, began = tile.group.experiment, time.perf_counter()
    (programs,), compiled = compile_all([tile.group], devices[:1]).values(), time.perf_counter()

    def seconds_a_step(_: object) -> float:
        run = TileRun(tile, arms, programs, devices[0])
        run.step, start = experiment.warmup, time.perf_counter()  # what the replay holds does not affect the time
        while not run.finished and time.perf_counter() < start + 1:
            run.train_chunk()
        return (time.perf_counter() - start) / (run.step - experiment.warmup)

    with ThreadPoolExecutor(len(devices)) as pool:
        slowest = max(pool.map(seconds_a_step, range(devices.count(devices[0]))))
    return compiled - began, slowest * (experiment.total_steps - experiment.warmup)
