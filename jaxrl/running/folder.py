"""The run folder. `docs/run-folder.md` gives its format."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxrl.errors import JaxrlError
from jaxrl.running import files
from jaxrl.running.hardware import Shard
from jaxrl.running.manifest import Manifest
from jaxrl.running.plan import Tile
from jaxrl.running.records import Arrays, Record
from jaxrl.running.results import Results


class Folder:
    """Reads and writes one folder. Several processes may share it if each holds its own shard."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.manifest_path = self.path / "run.json"
        self._root = self.path.resolve()  # weights are read later, when the working directory may have changed

    def read_manifest(self) -> Manifest:
        """What the folder holds, which is nothing if it is new."""
        if self.manifest_path.is_file():
            return Manifest.read(self.manifest_path)
        for name in ("summary.json", "curves.png", "tiles", "checkpoints"):
            if (self.path / name).exists():
                raise JaxrlError(f"{self.path} is not a run folder, and its {name} would be overwritten")
        return Manifest()

    def exclusive(self) -> contextlib.AbstractContextManager[None]:
        """Wait until no other process is changing the files that all of them share."""
        return self._locked("shared", wait=True)

    @contextlib.contextmanager
    def claim(self, shard: Shard) -> Iterator[None]:
        """Be the only writer of a shard. The system frees the claim when this process ends, however it ends."""
        with contextlib.ExitStack() as held:
            with self.exclusive():
                for other in (self.path / "locks").glob("*-of-*.lock"):
                    if not other.stem.endswith(f"-of-{shard.total}"):  # shards of another split overlap ours
                        with self._locked(other.stem, wait=False):
                            pass
                held.enter_context(self._locked(f"{shard.rank}-of-{shard.total}", wait=False))
            yield

    def read_records(self) -> list[Record]:
        return [self._read_record(path) for path in sorted((self._root / "tiles").glob("*.npz"))]

    def write_record(self, tile: Tile, record: Record) -> None:
        weights = {f"{which}/{name}": a for which in ("last", "best") for name, a in record.weights(which).items()}
        files.write_arrays(self.path / "tiles" / f"{tile.name}.npz", {"runs": record.table} | weights)
        self._checkpoint(tile).unlink(missing_ok=True)

    def read_checkpoint(self, tile: Tile) -> Arrays | None:
        return files.read_arrays(self._checkpoint(tile)) if self._checkpoint(tile).exists() else None

    def write_checkpoint(self, tile: Tile, snapshot: Arrays) -> None:
        files.write_arrays(self._checkpoint(tile), snapshot)

    def write_overview(self, results: Results) -> None:
        """Write the summary and the picture. Once no run is missing, drop what only resuming needs."""
        with files.replacing(self.path / "summary.json") as file:
            file.write(json.dumps(results.summary().to_dict(), indent=1, allow_nan=False).encode())
        with files.replacing(self.path / "curves.png") as file:
            results.plot(file)
        if not results.missing:
            for leftover in [*self.path.glob("checkpoints/*"), *self.path.glob(f"tiles/*{files.TEMPORARY}")]:
                leftover.unlink(missing_ok=True)

    def _checkpoint(self, tile: Tile) -> Path:
        return self.path / "checkpoints" / f"{tile.name}.npz"

    @contextlib.contextmanager
    def _locked(self, name: str, wait: bool) -> Iterator[None]:
        lock = filelock.FileLock(self.path / "locks" / f"{name}.lock")
        with files.writing(self.path):
            (self.path / "locks").mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=wait)
            except filelock.Timeout:
                raise JaxrlError(f"another process is already training these runs in {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    @staticmethod
    def _read_record(path: Path) -> Record:
        with files.reading(path, files.REDO_ITS_RUNS):
            table = files.read_arrays(path, "runs")[""]
        return Record(table, functools.cache(lambda which: files.read_arrays(path, f"{which}/")))
