"""Maps from text files and spreadsheets."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze.rules import MAX_SIDE

_MAX_BYTES = 2**20
_SEPARATORS = ",;\t"


class _Mark(NamedTuple):
    """One cell as it was written, and where."""

    text: str
    line: int
    column: int


def read_map(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `size`, `obstacles`, `start` and `goal` of the map in a file.

    A text map has `#` for a wall and `.` or a space for a free cell. A grid has 1 and 0, with or without separators.
    Both may mark `S` and `G`.
    """
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise JaxrlError(f"the file is too large for a map of at most {MAX_SIDE}×{MAX_SIDE}")
        return _parse(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise JaxrlError(f"cannot read the map {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise JaxrlError(f"{path} is not UTF-8 text; save the map as plain text or as CSV UTF-8") from None
    except JaxrlError as error:
        raise JaxrlError(f"{path}: {error}") from None


def _parse(text: str) -> dict[str, Any]:
    lines = [(number, line) for number, line in enumerate(text.upper().split("\n"), start=1)]
    written = [(number, line.rstrip()) for number, line in lines if line.strip(_SEPARATORS + ' "')]
    if written and re.fullmatch("SEP=.?", written[0][1]):  # a hint that some programs leave for Excel
        del written[0]
    if not written:
        raise JaxrlError("the file holds no map")
    digits, drawn = sum(map(text.count, "01")), sum(map(text.count, "#."))
    if digits > drawn or any(separator in line for _, line in written for separator in _SEPARATORS):
        rows = _grid_rows(written)
    else:
        rows = _text_rows(written, lines)
    _check_size(rows)

    found: dict[str, Any] = {"size": (len(rows), len(rows[0])), "obstacles": []}
    for row, marks in enumerate(rows):
        for column, mark in enumerate(marks):
            where = f"line {mark.line}, column {mark.column}"
            if mark.text in ("#", "1"):
                found["obstacles"].append((row, column))
            elif name := {"S": "start", "G": "goal"}.get(mark.text):
                if name in found:
                    raise JaxrlError(f"{where}: a second {name}; the first is on line {rows[found[name][0]][0].line}")
                found[name] = row, column
            elif mark.text not in (".", " ", "0"):
                shown = f"unknown character {mark.text[:20]!r}" if mark.text else "an empty cell"
                raise JaxrlError(f"{where}: {shown}; use # or 1 for a wall, . or 0 for a free cell, S and G")
    return found


def _grid_rows(lines: list[tuple[int, str]]) -> list[list[_Mark]]:
    """Cells between separators. Columns that are empty in every row are a spreadsheet's margin."""
    rows = []
    for number, line in lines:
        if any(separator in line for separator in _SEPARATORS):
            cells = [cell.strip(' "') for cell in re.split(f"[{_SEPARATORS}]", line.rstrip(_SEPARATORS + " "))]
        else:
            cells = line.split() if " " in line.strip() else list(line.strip())
        cells = [re.sub(r"^([01])(\.0+)?(E[+-]0+)?$", r"\1", cell) for cell in cells]  # as NumPy writes them
        rows.append([_Mark(cell, number, column) for column, cell in enumerate(cells, start=1)])
    margin = min(next(index for index, mark in enumerate(row) if mark.text) for row in rows)
    return [row[margin:] for row in rows]


def _text_rows(written: list[tuple[int, str]], every_line: list[tuple[int, str]]) -> list[list[_Mark]]:
    """A character for each cell. Where spaces are the free cells, rows get back what an editor stripped."""
    if any("." in line for _, line in written) and not any(" " in line.strip() for _, line in written):
        lines, width, indent = written, 0, min(len(line) - len(line.lstrip(" ")) for _, line in written)
    else:
        lines = [(number, line.rstrip()) for number, line in every_line[written[0][0] - 1 : written[-1][0]]]
        width, indent = max(len(line) for _, line in written), 0
        # In a walled or double-spaced map an empty line is only spacing. Elsewhere it is a row of free cells.
        walled = written[0][1].count("#") >= width - 1 and all(line[0] != " " for _, line in written)
        if walled or (len(written) > 2 and not any(line for _, line in lines[1::2])):
            lines = written
    return [
        [_Mark(cell, number, column) for column, cell in enumerate(line.ljust(width), start=1)][indent:]
        for number, line in lines
    ]


def _check_size(rows: list[list[_Mark]]) -> None:
    widths = [len(row) for row in rows]
    if max(len(rows), *widths) > MAX_SIDE:
        raise JaxrlError(f"the map is {len(rows)}×{max(widths)}, and the limit is {MAX_SIDE}×{MAX_SIDE}")
    usual = max(widths, key=widths.count)
    for row in rows:
        if len(row) != usual:
            raise JaxrlError(f"line {row[0].line} is ragged: it has {len(row)} cells, where other rows have {usual}")
