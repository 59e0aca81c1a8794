"""`run.json`: what a folder holds, and whether a request belongs in it."""

import dataclasses
import importlib.metadata
import json
import platform
from pathlib import Path
from typing import Any

from jaxrl.descriptions import NeedsOriginalError, describe, differences, rebuild
from jaxrl.errors import JaxrlError
from jaxrl.running import files
from jaxrl.running.request import Arm

FORMAT = 1
_LIBRARIES = ("jaxrl", "jax", "jaxlib", "flax", "optax", "gymnax", "numpy")


@dataclasses.dataclass
class Manifest:
    """An arm's number is its place in `arms`, which only grows."""

    arms: list[Arm] = dataclasses.field(default_factory=list)
    seeds: list[list[int]] = dataclasses.field(default_factory=list)  # asked of each arm
    widths: dict[int, int] = dataclasses.field(default_factory=dict)
    trained_with: list[dict[str, str]] = dataclasses.field(default_factory=list)
    stored: str = ""  # the text that it was read from

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        with files.reading(path, "restore it from a copy, or train into a new folder"):
            text = path.read_text(encoding="utf-8")
            stored = json.loads(text)
            if stored["format"] > FORMAT:
                raise JaxrlError(
                    f"{path} has format {stored['format']}, and this jaxrl reads up to {FORMAT}; upgrade it"
                )
            arms = [
                Arm(_rebuilt(arm["settings"]), arm["experiment"], None, arm["solved_return"], arm["started_from"])
                for arm in stored["arms"]
            ]
            seeds = [
                [seed for first, last in arm["seeds"] for seed in range(first, last + 1)] for arm in stored["arms"]
            ]
            widths = {number: arm["tile_width"] for number, arm in enumerate(stored["arms"])}
            return cls(arms, seeds, widths, stored["trained_with"], text)

    def write(self, path: Path) -> None:
        arms = [
            {
                "settings": describe(arm.settings),
                "experiment": arm.description,
                "solved_return": arm.threshold,
                "started_from": arm.started_from,
                "tile_width": self.widths[number],
                "seeds": _ranges(self.seeds[number]),
            }
            for number, arm in enumerate(self.arms)
        ]
        with files.replacing(path) as file:
            file.write(
                json.dumps({"format": FORMAT, "trained_with": self.trained_with, "arms": arms}, indent=1).encode()
            )

    def admit(self, arms: list[Arm], seeds: list[int], folder: Path | None) -> dict[int, Arm]:
        """Take in a request that repeats or extends what is here, and number its arms. Refuse any other."""
        numbers = {_identity(arm): number for number, arm in enumerate(self.arms)}
        all_named = all("arm" in arm.settings for arm in [*self.arms, *arms])  # a new name is meant as a new arm
        if numbers and not all_named and not any(_identity(arm) in numbers for arm in arms):
            changed = _changes(self.arms[0], arms[0]) or ["its arms have other names or settings"]
            raise _another_experiment(folder, changed)
        numbered = {}
        for arm in arms:
            number = numbers.get(_identity(arm), len(self.arms))
            if number == len(self.arms):
                self.arms.append(arm)
                self.seeds.append([])
            elif changed := _changes(self.arms[number], arm):
                raise _another_experiment(folder, changed)
            if not set(seeds) <= set(self.seeds[number]):
                self.seeds[number] = list(dict.fromkeys(self.seeds[number] + seeds))
                self.widths.pop(number, None)  # a width that suited a few seeds would be slow for many
            self.arms[number] = numbered[number] = arm
        return numbered

    def note_versions(self, device_kind: str) -> None:
        versions = {"python": platform.python_version(), "device": device_kind} | {
            name: _version(name) for name in _LIBRARIES
        }
        if versions not in self.trained_with:
            self.trained_with.append(versions)


def _identity(arm: Arm) -> str:
    return json.dumps(describe(arm.settings), sort_keys=True)


def _changes(stored: Arm, asked: Arm) -> list[str]:
    found = differences(stored.description, asked.description)
    if found:  # a setting added since the folder was written has its default there
        found = differences(describe(_rebuilt(stored.description)), asked.description)
    return found + ["it starts from other weights (init)"] * (stored.started_from != asked.started_from)


def _another_experiment(folder: Path | None, changes: list[str]) -> JaxrlError:
    listed = "; ".join(changes[:8]) + (f"; and {len(changes) - 8} more" if len(changes) > 8 else "")
    return JaxrlError(
        f"{folder} holds another experiment ({listed}); choose a new folder, "
        "and to train these policies further give this one as init"
    )


def _rebuilt(description: Any) -> Any:
    try:
        return rebuild(description)
    except NeedsOriginalError:
        return description


def _ranges(seeds: list[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for seed in seeds:
        if ranges and ranges[-1][1] == seed - 1:
            ranges[-1][1] = seed
        else:
            ranges.append([seed, seed])
    return ranges


def _version(library: str) -> str:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"
