"""Threads that take tiles in turn. A compiled program releases the interpreter, so threads fill every core."""

import contextlib
import dataclasses
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from jaxrl.running.folder import Folder
from jaxrl.running.plan import RunId, Tile
from jaxrl.running.programs import Programs, compile_all
from jaxrl.running.records import Arrays, Record
from jaxrl.running.request import Arm
from jaxrl.running.results import Timing
from jaxrl.running.tile_run import TileRun

CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.02  # of a worker's time, at most; large replays are saved less often


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. It stops training the way that Ctrl-C does."""

    status = 143


@dataclasses.dataclass
class Workers:
    """Trains tiles, saving each to the folder if there is one."""

    arms: Mapping[int, Arm]
    folder: Folder | None
    first_weights: Callable[[RunId], Arrays] | None
    report: Callable[[int, int], None]
    on_record: Callable[[Record], None]
    _stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    _one_at_a_time: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def train(self, tiles: list[Tile], devices: list[Any]) -> Timing:
        """Train every tile, with a worker on each of `devices`. An interrupt first saves the tiles under way."""
        waiting: queue.SimpleQueue[Tile] = queue.SimpleQueue()
        for tile in tiles:
            waiting.put(tile)
        began = time.perf_counter()
        with _sigterm_interrupts(), self._saying_how_to_resume():
            # All before any training, so that a fault in the last arm does not wait for the first to finish.
            programs = compile_all([tile.group for tile in tiles], devices)
            compiled = time.perf_counter()
            with ThreadPoolExecutor(len(devices)) as pool:
                try:
                    jobs = [pool.submit(self._work, waiting, programs, device) for device in devices]
                    for job in wait(jobs, return_when=FIRST_EXCEPTION).done:
                        job.result()
                finally:
                    self._stop.set()
        return Timing(compiled - began, time.perf_counter() - compiled)

    @contextlib.contextmanager
    def _saying_how_to_resume(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if self.folder:
                interrupt.add_note(f"The work so far is saved in {self.folder.path}; repeat this to resume.")
            raise

    def _work(self, waiting: queue.SimpleQueue[Tile], programs: Mapping[Any, Programs], device: Any) -> None:
        while not self._stop.is_set():
            try:
                tile = waiting.get_nowait()
            except queue.Empty:
                return
            self._train_tile(tile, TileRun(tile, self.arms, programs[tile.group, device], device))

    def _train_tile(self, tile: Tile, run: TileRun) -> None:
        self._prepare(tile, run)
        save_at = time.monotonic() + CHECKPOINT_SECONDS
        while not run.finished:
            before = run.step
            run.train_chunk()
            self.report((run.step - before) * len(tile.runs), 0)
            now, stopping = time.monotonic(), self._stop.is_set()
            if self.folder and not run.finished and (stopping or now >= save_at):
                self.folder.write_checkpoint(tile, run.snapshot())
                save_at = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / _CHECKPOINT_SHARE)
            if stopping and not run.finished:
                return
        record = run.record()
        if self.folder:
            self.folder.write_record(tile, record)
        with self._one_at_a_time:
            self.on_record(record)

    def _prepare(self, tile: Tile, run: TileRun) -> None:
        if self.folder and (snapshot := self.folder.read_checkpoint(tile)):
            run.restore(snapshot)
            self.report(0, run.step * len(tile.runs))
        elif self.first_weights:
            run.start_from([self.first_weights(run_id) for run_id in tile.padded])


@contextlib.contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    """Schedulers send SIGTERM before they kill. A handler that the program already has is left alone."""

    def interrupt(*_: Any) -> None:
        raise Terminated

    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
