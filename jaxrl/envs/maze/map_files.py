"""Maps from text files and spreadsheets, in the dialects that public projects use."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze import exact
from jaxrl.envs.maze.exact import Cell
from jaxrl.envs.maze.map_cells import Mark, is_moving_ai, rows_of
from jaxrl.envs.maze.rules import MAX_SIDE

_MAX_BYTES = 2**21


class Dialect(NamedTuple):
    """What each symbol means. A blank is always free."""

    walls: str
    free: str
    start: str = ""
    goal: str = ""
    note: str = ""

    def knows(self, symbol: str) -> bool:
        return len(symbol) <= 1 and symbol in f" {self.walls}{self.free}{self.start}{self.goal}"


_MOVING_AI = Dialect("@OTW", ".GS")  # known by its heading
_PAC_MAN = Dialect("%", "OG1234", "P", ".")
_DIALECTS = [  # the first that knows every symbol is taken
    Dialect("#1%█", ".0", "S", "G"),
    Dialect("#1%█", ".0", "A", "B"),
    _PAC_MAN,
    Dialect("H", "F", "S", "G", "FrozenLake's holes become walls, and its ice does not slip"),
]


class Map(NamedTuple):
    settings: dict[str, Any]  # of a `GridWorld`
    note: str  # on what was lost in reading it


def read_map(
    path: str | os.PathLike[str], wall: int | str | None = None, spaced: bool | None = None, goal: Cell | None = None
) -> Map:
    """The map in a file. `wall`, `spaced` and `goal` settle what the file may leave open."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise JaxrlError(f"the file is too large for a map of at most {MAX_SIDE}×{MAX_SIDE}")
        return _parse(
            Path(path).read_text(encoding="utf-8-sig").upper(), None if wall is None else str(wall), spaced, goal
        )
    except OSError as error:
        raise JaxrlError(f"cannot read the map {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise JaxrlError(f"{path} is not UTF-8 text; save the map as plain text or as CSV UTF-8") from None
    except JaxrlError as error:
        raise JaxrlError(f"{path}: {error}") from None


def _parse(text: str, wall: str | None, spaced: bool | None, goal: Cell | None) -> Map:
    if wall not in (None, "0", "1", "blank"):
        raise JaxrlError(f"map.wall must be 0, 1 or blank, not {wall!r}")
    rows = rows_of(text, spaced)
    symbols = np.array([[mark.text[:20] for mark in row] for row in rows])
    present = set(symbols.ravel().tolist())
    dialect = _MOVING_AI if is_moving_ai(text) else max(_DIALECTS, key=lambda each: sum(map(each.knows, present)))
    _check_symbols(rows, dialect, wall)
    if dialect is _PAC_MAN and (dots := np.sum(symbols == ".")) > 1:
        if goal is None:
            raise JaxrlError(f"this Pac-Man layout has {dots} dots and a maze has one goal; choose it with env.goal")
        dialect = dialect._replace(goal="")
    walls = np.isin(symbols, {"0": ["0"], "blank": ["", " "]}.get(wall or "", list(dialect.walls)))
    found: dict[str, Any] = {"size": symbols.shape, "obstacles": list(map(tuple, np.argwhere(walls).tolist()))}
    for name, symbol in {"start": dialect.start, "goal": dialect.goal}.items():
        places = np.argwhere(symbols == symbol).tolist() if symbol else []
        if len(places) > 1:
            first, second = (rows[row][column] for row, column in places[:2])
            raise JaxrlError(f"{_where(second)}: a second {name}; the first is on line {first.line}")
        if places:
            found[name] = tuple(places[0])
    if wall is None and {"0", "1"} <= present and _looks_inverted(symbols, found):
        raise JaxrlError(
            "this grid looks inverted, with 0 for a wall; set map.wall to 0 if it is, or to 1 if it is not"
        )
    return Map(found, dialect.note)


def _check_symbols(rows: list[list[Mark]], dialect: Dialect, wall: str | None) -> None:
    marks = [mark for row in rows for mark in row]
    if unknown := next((mark for mark in marks if not dialect.knows(mark.text)), None):
        usual = "use # or 1 for a wall, . or 0 for a free cell, S and G"
        raise JaxrlError(f"{_where(unknown)}: unknown character {unknown.text[:20]!r}; {usual}")
    texts = {mark.text for mark in marks}
    if wall is None and "" in texts and texts & set(dialect.free) and not texts & set(dialect.walls):
        blank = next(mark for mark in marks if not mark.text)
        raise JaxrlError(
            f"{_where(blank)}: an empty cell, in a grid with no walls; "
            "set map.wall to blank if those are its walls, or to 1"
        )


def _looks_inverted(symbols: np.ndarray, found: dict[str, Any]) -> bool:
    """Whether the 1s make a way from the start to the goal, and the 0s make a wall around it or no way at all."""
    zeros, ones, cells = symbols == "0", symbols == "1", np.argwhere(symbols != "0").tolist()
    start, goal = found.get("start", tuple(cells[0])), found.get("goal", tuple(cells[-1]))
    reached = exact.distances(zeros, goal) >= 0
    if min(symbols.shape) < 3 or not reached[start] or _is_ring(ones):
        return False
    if _is_ring(zeros):  # or it is an open field, if the 1s are only a patch in it
        inside = reached[1:-1, 1:-1]
        fills_it = all(edge.any() for edge in (inside[0], inside[-1], inside[:, 0], inside[:, -1]))
        return min(inside.shape) >= 3 and fills_it and inside.mean() >= 0.4
    if "start" in found and "goal" in found:
        return exact.distances(ones, goal)[start] < 0
    return bool(ones[0, 0] and ones[-1, -1])


def _is_ring(cells: np.ndarray) -> bool:
    """Whether they make up the border, but for a way in and a way out."""
    border = np.ones_like(cells)
    border[1:-1, 1:-1] = False
    return np.sum(border & ~cells) <= 2


def _where(mark: Mark) -> str:
    return f"line {mark.line}, column {mark.column}"
