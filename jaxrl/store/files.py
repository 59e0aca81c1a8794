"""Files that are whole or absent, and errors that say which one failed."""

import contextlib
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np

from jaxrl.core.errors import JaxrlError

PathLike: TypeAlias = str | os.PathLike[str]
Arrays: TypeAlias = dict[str, np.ndarray]

TEMPORARY = ".tmp"
REDO_ITS_RUNS = "delete it and train again to redo its runs"


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JaxrlError(f"cannot write {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except JaxrlError:
        raise
    except OSError as error:
        raise JaxrlError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise JaxrlError(f"{path} is damaged ({type(error).__name__}); {remedy}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{TEMPORARY}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def read_arrays(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> Arrays:
    with reading(path, REDO_ITS_RUNS), path.open("rb") as file:
        archive = np.load(file, allow_pickle=False)
        return {name: archive[name] for name in archive.files if wanted(name)}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays whose names begin with `prefix`, named without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
