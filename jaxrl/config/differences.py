"""How descriptions differ, in words."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jaxrl.config.descriptions import LEAVES, OPAQUE, brief, kind_of

ABSENT = "absent"
_MARKERS = ("type", "custom", "function", OPAQUE)
_VERSION_BOUND = ("uses", "names", "holds")  # hints that another Python or JAX may change
_FEW = 4


class Hints(enum.Enum):
    """How much of what a description says about a function or a plain object is compared."""

    NONE = enum.auto()  # the traced code says it better
    LASTING = enum.auto()
    ALL = enum.auto()


class Difference(NamedTuple):
    """One setting, by dotted path. A side that lacks it is `ABSENT`."""

    path: str
    old: Any
    new: Any

    @property
    def on_both_sides(self) -> bool:
        return self.old is not ABSENT and self.new is not ABSENT

    def __str__(self) -> str:
        return f"{self.path or 'the experiment'} was {brief(self.old)}, now {brief(self.new)}"


def differences(old: Any, new: Any, hints: Hints = Hints.ALL, path: str = "") -> Iterator[Difference]:
    """Each setting in which two descriptions differ."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and any(map(kind_of, new)):
        old, new = ({str(index): item for index, item in enumerate(side)} for side in (old, new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield Difference(path, old, new)
        return
    opaque, alike = OPAQUE in old or OPAQUE in new, kind_of(old) == kind_of(new)
    if opaque and hints is Hints.LASTING:  # a function may have moved into another
        alike = str(kind_of(old)).split(".")[-1] == str(kind_of(new)).split(".")[-1]
    if opaque and hints is Hints.NONE and "custom" in old and "custom" in new:
        if LEAVES in old and LEAVES in new:
            yield from differences(old[LEAVES], new[LEAVES], hints, path)
        return
    if not alike:
        yield Difference(path, old, new)
    names = [name for name in old | new if name not in _MARKERS]
    if opaque or not alike:
        names = [name for name in names if name in old and name in new]
    if opaque and hints is Hints.LASTING:
        names = [name for name in names if name not in _VERSION_BOUND]
    for name in names:
        yield from differences(old.get(name, ABSENT), new.get(name, ABSENT), hints, f"{path}.{name}".lstrip("."))


def are_alike(old: Any, new: Any) -> bool:
    """Whether two descriptions agree in all that both of them state."""
    return not any(found.on_both_sides for found in differences(old, new))


def listed(items: Iterable[object], most: int = 8) -> str:
    phrases = list(map(str, items))
    if len(phrases) > most:
        phrases[most:] = [f"and {len(phrases) - most} more"]
    return "; ".join(phrases)


def tell_apart(values: Sequence[Any]) -> list[str]:
    """A short text for each described value. Parts of one kind show the settings in which they differ."""
    texts, kinds = list(map(brief, values)), list(map(kind_of, values))
    for kind in set(kinds) - {None}:
        places = [place for place, found in enumerate(kinds) if found == kind]
        peers = [dict(_leaves(values[place])) for place in places]
        paths = _telling_paths(peers)
        for place, peer in zip(places, peers, strict=True):
            if shown := ", ".join(f"{path}={brief(peer[path])}" for path in paths if path in peer):
                texts[place] = f"{texts[place]}({shown})"
    # Long values can begin alike.
    behind: dict[str, dict[str, int]] = {}
    for text, value in zip(texts, values, strict=True):
        behind.setdefault(text, {}).setdefault(repr(value), len(behind[text]) + 1)
    return [
        f"{text} #{behind[text][repr(value)]}" if len(behind[text]) > 1 else text
        for text, value in zip(texts, values, strict=True)
    ]


def _leaves(description: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in description.items():
        if isinstance(value, list) and any(map(kind_of, value)):
            value = dict(enumerate(value))
        if name not in _MARKERS and (kind_of(value) or not isinstance(value, dict)):
            yield f"{prefix}{name}", str(kind_of(value) or value)
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")


def _telling_paths(peers: list[dict[str, str]]) -> list[str]:
    """The settings that vary among peers; of many, only as many as tell them apart."""
    varied = [path for path in {path: None for peer in peers for path in peer} if _count(peers, [path]) > 1]
    chosen = [path for path in varied if all(path in peer for peer in peers)] if len(varied) <= _FEW else []
    for path in varied:
        if _count(peers, [*chosen, path]) > _count(peers, chosen):
            chosen.append(path)
    return chosen


def _count(peers: list[dict[str, str]], paths: list[str]) -> int:
    return len({tuple(map(peer.get, paths)) for peer in peers})
