"""The system's file locks, which it frees when a process ends, however it ends."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from jaxrl.store import files


@contextlib.contextmanager
def holding(folder: Path, name: str, wait: bool) -> Iterator[bool]:
    """Whether the lock of that name in a run folder could be had."""
    lock = filelock.FileLock(folder / "locks" / f"{name}.lock")
    with files.writing(folder), contextlib.suppress(filelock.Timeout):
        (folder / "locks").mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=wait, poll_interval=0.005)
    try:
        yield lock.is_locked
    finally:
        lock.release()
