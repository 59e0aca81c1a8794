"""`train`."""

from collections.abc import Callable, Iterable

from jaxrl.results.results import Results
from jaxrl.runner.job import Job
from jaxrl.runner.request import Experiments, Request, Sweep
from jaxrl.store.files import PathLike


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
        sweep: A grid, as lists of values by dotted path, or a list with the changes of each arm.
        out: A run folder. Repeating the call resumes it; more seeds or arms train only what is new.
        progress: Whether to show a bar. By default a terminal or a notebook gets one.
        tile: The runs under one `vmap`. The same width gives the same bits; `Results.tile_widths` records it.
        init: Earlier results, or their folder. Each run starts from the last weights of the same seed there.
        workers: How many cores or GPUs to use, by default all. It never changes a result.
        shard: "i/n" trains one share of a folder. Without it, processes that share a folder take its tiles in turn.
        callback: Called with the results of each tile as it finishes, one call at a time.
    """
    return Job(Request.of(experiment, seeds, sweep, tile, init), out, progress, workers, shard, callback).run()
