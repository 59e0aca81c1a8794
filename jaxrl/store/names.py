"""How a folder refers to runs and tiles."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from jaxrl.config.descriptions import fingerprint

RunId: TypeAlias = tuple[int, int]  # an arm's number and a seed

_TILE_NAME = r"\d+-\d+-[0-9a-f]{8}"
TILE_LOCK = re.compile(rf"{_TILE_NAME}\.lock")
TILE_FILE = re.compile(rf"{_TILE_NAME}\.npz")
UNFINISHED_TILE_FILE = re.compile(rf"{TILE_FILE.pattern}\.[0-9a-f]{{8}}\.tmp")


def tile_name(runs: Sequence[RunId], width: int) -> str:
    arm, seed = runs[0]
    return f"{arm}-{seed}-{fingerprint([list(runs), width])}"


def as_ranges(seeds: Sequence[int]) -> list[list[int]]:
    """Seeds as inclusive [first, last] pairs, in their order."""
    ranges: list[list[int]] = []
    for seed in seeds:
        if ranges and ranges[-1][1] == seed - 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    return ranges
