"""Which runs other processes are training, so that each takes only free ones and nobody computes a share.

A claim is a lock that bears a tile's name, and a line in a journal that lists the tile's runs.
"""

import contextlib
import json
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence

from jaxrl.store import files
from jaxrl.store.folder import Folder
from jaxrl.store.names import RunId


class Claims:
    """One call's view of a folder's claims. Its workers share it."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._journal = folder, folder.journal
        self._one_thread = threading.Lock()
        self._tiles_of: dict[RunId, set[str]] = {}
        self._heading, self._read_up_to = b"", 0

    def taken(self, runs: Iterable[RunId]) -> set[RunId]:
        """Those of `runs` that someone is training or has finished."""
        with self._alone():
            return self._taken(runs)

    @contextlib.contextmanager
    def claim(self, name: str, runs: Sequence[RunId]) -> Iterator[bool]:
        """Whether the tile is ours, which it is unless one of its runs is taken."""
        with contextlib.ExitStack() as held:
            with self._alone():
                is_ours = not self._taken(runs) and held.enter_context(self._folder.holding_tile(name))
                if is_ours:
                    with files.writing(self._journal), self._journal.open("ab") as journal:
                        journal.write(f"\n{json.dumps([name, runs])}\n".encode())
            yield is_ours

    def _taken(self, runs: Iterable[RunId]) -> set[RunId]:
        self._catch_up()
        claimed = {run: self._tiles_of[run] for run in runs if run in self._tiles_of}
        active = set(filter(self._is_active, set().union(*claimed.values())))
        return {run for run, names in claimed.items() if names & active}

    def _is_active(self, name: str) -> bool:
        with self._folder.holding_tile(name) as is_free:
            return not is_free or self._folder.has_record(name)

    def _catch_up(self) -> None:
        with files.writing(self._journal), self._journal.open("a+b") as journal:
            if not journal.tell():
                journal.write(f"{uuid.uuid4().hex}\n".encode())
            journal.seek(0)
            if (heading := journal.readline()) != self._heading:  # the journal was begun again
                self._heading, self._read_up_to = heading, journal.tell()
            journal.seek(self._read_up_to)
            for line in journal:
                with contextlib.suppress(ValueError):  # a full disk may have cut it short
                    name, runs = json.loads(line)
                    for arm, seed in runs:
                        self._tiles_of.setdefault((arm, seed), set()).add(name)
            self._read_up_to = journal.tell()

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        with self._one_thread, self._folder.exclusive():
            yield
