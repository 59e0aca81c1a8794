"""The user's own code, as the command line names it."""

import hashlib
import importlib
import sys
import types
from pathlib import Path
from typing import Any

from jaxrl.core.errors import JaxrlError


def imported(name: str) -> Any:
    """`module:name`, from the working directory or an installed package, or `path/file.py:name`."""
    source, _, attribute = name.rpartition(":")
    is_file = source.endswith(".py")
    sys.path.append(str(Path(source).resolve().parent if is_file else Path.cwd()))
    try:
        return getattr(_run_file(Path(source)) if is_file else importlib.import_module(source), attribute)
    except (ImportError, AttributeError, OSError, SyntaxError, ValueError) as error:
        raise JaxrlError(f"cannot import {name} as MODULE:CLASS: {error}") from None
    finally:
        sys.path.pop()


def _run_file(path: Path) -> types.ModuleType:
    """The file as it is now. An import might find another module of its name, or bytecode from before an edit."""
    text = path.read_bytes()
    name = f"{path.stem}_{hashlib.sha256(bytes(path.resolve()) + text).hexdigest()[:8]}"
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            exec(compile(text, module.__file__, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
