"""Stopping on Ctrl-C and on SIGTERM."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. It stops training the way that Ctrl-C does."""

    status = 143


@contextlib.contextmanager
def resumable(folder: Path | None) -> Iterator[None]:
    """Take SIGTERM for an interrupt, and tell whoever interrupts how to go on."""
    try:
        with _sigterm_interrupts():
            yield
    except KeyboardInterrupt as interrupt:
        if folder:
            interrupt.add_note(f"The work so far is saved in {folder}; repeat this to resume.")
        raise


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
