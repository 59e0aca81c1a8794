"""The compiled programs that the command keeps between calls."""

import glob
import os
import re
from pathlib import Path

import jax

UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


def turn_on() -> Path | None:
    """The cache's folder, unless the user has set up JAX's cache or there is nowhere to write."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    is_set_up = jax.config.values["jax_compilation_cache_dir"] not in (None, str(home / "jaxrl"))
    if is_set_up or not os.access(home if home.exists() else home.parent, os.W_OK):
        return None
    jax.config.update("jax_compilation_cache_dir", str(home / "jaxrl"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_compilation_cache_max_size", 2**30)
    return home / "jaxrl"


def mend(cache: Path, warning: str) -> bool:
    """If JAX warns of a damaged entry, delete that program's entries. It never overwrites one itself."""
    if found := UNREADABLE.match(warning):
        for entry in cache.glob(f"{glob.escape(found[1])}-*-cache"):
            entry.unlink(missing_ok=True)
    return found is not None
