"""From the text of a map to rows of cells, whatever they mean."""

import re
from typing import NamedTuple

from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze.rules import MAX_SIDE

Lines = list[tuple[int, str]]  # each with its number

_SEPARATORS = ",;\t"
_WALLS = "#%█"


class Mark(NamedTuple):
    """One cell as it was written, and where. A blank cell of a spreadsheet has no text."""

    text: str
    line: int
    column: int


def rows_of(text: str, spaced: bool | None) -> list[list[Mark]]:
    """Rows of equal length, without any heading."""
    lines = list(enumerate(text.split("\n"), start=1))
    written = [(number, line.rstrip()) for number, line in lines if line.strip(_SEPARATORS + ' "')]
    if written and re.fullmatch("SEP=.?", written[0][1]):  # a hint that some programs leave for Excel
        del written[0]
    if not written:
        raise JaxrlError("the file holds no map")
    if "[" in text:
        rows = _nested_rows(text)
    elif is_moving_ai(text):
        rows, sides = _text_rows(written[4:], lines, False), dict(line.split() for _, line in written[1:3])
        if sides != {"HEIGHT": str(len(rows)), "WIDTH": str(len(rows[0]))}:
            raise JaxrlError(f"the map is {len(rows)}×{len(rows[0])}, which is not the size in its heading")
    else:
        rows = _rows_below_a_size(written, lines, spaced)
    _check_size(rows)
    return rows


def is_moving_ai(text: str) -> bool:
    return bool(re.match(r"\s*TYPE \w+ *\n\s*(?:(?:HEIGHT|WIDTH) \d+ *\n\s*){2}MAP *\n\s*[^\s,;\"]", text))


def _rows_below_a_size(written: Lines, lines: Lines, spaced: bool | None) -> list[list[Mark]]:
    """A first line of one or two numbers that are no cells gives the size, in either order."""
    size = re.fullmatch(rf"\s*([1-9]\d{{0,3}})(?:[\sX×{_SEPARATORS}]+([1-9]\d{{0,3}}))?[{_SEPARATORS}]*", written[0][1])
    if not size or len(written) == 1:
        return _plain_rows(written, lines, spaced)
    rows, sides = _plain_rows(written[1:], lines, spaced), {int(size[1]), int(size[2] or size[1])}
    if sides == {len(rows), len(rows[0])} and sides != {1}:
        return rows
    if re.fullmatch("[01]+", size[1] + (size[2] or "")):
        return _plain_rows(written, lines, spaced)
    _check_size(rows)
    raise JaxrlError(
        f"line {written[0][0]} gives the size {written[0][1].strip()}, but the map is {len(rows)}×{len(rows[0])}"
    )


def _plain_rows(written: Lines, lines: Lines, spaced: bool | None) -> list[list[Mark]]:
    text = "".join(line for _, line in written)
    if any(separator in text for separator in _SEPARATORS):
        return _without_labels(_sheet_rows(lines[written[0][0] - 1 : written[-1][0]]))
    if sum(map(text.count, "01")) > sum(map(text.count, f"{_WALLS}.")):
        return _without_labels(
            [_marks(number, line.split() if " " in line.strip() else line.strip()) for number, line in written]
        )
    return _text_rows(written, lines, _is_spaced(written) if spaced is None else spaced)


def _marks(line: int, cells: list[str] | str) -> list[Mark]:
    cells = [cell.strip(" \"'") for cell in cells]
    cells = [re.sub(r"^([01])(\.0*)?(E[+-]0+)?$", r"\1", cell) for cell in cells]  # as NumPy writes them
    return [
        Mark({"TRUE": "1", "FALSE": "0"}.get(cell, cell), line, column) for column, cell in enumerate(cells, start=1)
    ]


def _nested_rows(text: str) -> list[list[Mark]]:
    """A list of lists, or of strings, as JSON, Python or NumPy writes it."""
    pieces = list(re.finditer(r"\[([^][]*)\]", text))
    strings = list(re.finditer(r"[\"']([^\"']*)[\"']", text[: pieces[0].end()])) if len(pieces) == 1 else []
    rows = []
    for piece in [each for each in strings if each.start() > pieces[0].start()] or pieces:
        cells = re.findall(r"\"[^\"]*\"|'[^']*'|[^\s,]+", piece[1]) if piece[0][0] == "[" else piece[1]
        marks = _marks(text.count("\n", 0, piece.start()) + 1, cells)
        rows.append([mark._replace(text=mark.text or " ") for mark in marks])
        if len(rows) > MAX_SIDE:
            break
    if not rows or not all(rows):
        raise JaxrlError("the list has no rows, or an empty one")
    return rows


def _sheet_rows(lines: Lines) -> list[list[Mark]]:
    """Cells between separators. Columns that are blank in every row are a spreadsheet's margin."""
    rows = [_marks(number, re.split(f"[{_SEPARATORS}]", line)) for number, line in lines if line.strip()]
    filled = [[index for index, mark in enumerate(row) if mark.text] for row in rows]
    first, last = min(places[0] for places in filled if places), max(places[-1] for places in filled if places)
    has_gaps = any(len(places) <= last - first for places in filled)
    has_free_symbol = any(mark.text in ("0", ".") for row in rows for mark in row)
    if has_gaps and not has_free_symbol and not _is_framed(filled, first, last):
        # The blanks are the free cells, so those at the sides count too.
        width = max(map(len, rows))
        return [row + [Mark("", row[0].line, 0)] * (width - len(row)) for row in rows]
    if has_free_symbol and (blank := set(range(first, last)).difference(*filled)):
        raise JaxrlError(f"column {min(blank) + 1} is blank in every row; fill it with 0 if it is free, or delete it")
    return [row[first : last + 1] for row, places in zip(rows, filled, strict=True) if places]


def _is_framed(filled: list[list[int]], first: int, last: int) -> bool:
    """Whether the first and the last column are filled, but for a way in and a way out."""
    gaps = sum((first not in places) + (last not in places) for places in filled)
    return gaps <= min(2, len(filled) - 3)


def _without_labels(rows: list[list[Mark]]) -> list[list[Mark]]:
    """Drop a row and a column that only count the others, as pandas writes them."""

    def counts_up(marks: list[Mark], at_least: int) -> bool:
        counts = ([str(first + index) for index in range(len(marks))] for first in (0, 1))
        return len(marks) >= at_least and [mark.text for mark in marks] in counts

    has_blank_corner = not rows[0][0].text
    if has_blank_corner and counts_up(rows[0][1:], 1) and counts_up([row[0] for row in rows[1:]], 1):
        return [row[1:] for row in rows[1:]]
    if len(rows) > 1 and counts_up(rows[0], 3):
        rows = rows[1:]
    return [row[1:] for row in rows] if counts_up([row[0] for row in rows], 3) and len(rows[0]) > 1 else rows


def _is_spaced(written: Lines) -> bool:
    """Whether every other character is a space that only parts the cells."""
    indent = min(len(line) - len(line.lstrip(" ")) for _, line in written)
    lines = [line[indent:] for _, line in written]
    if any(line[1::2].strip() for line in lines) or max(map(len, lines)) < 3:
        return False
    if all(" " not in line[::2] for line in lines) and any(re.search(rf"[^ SG{_WALLS}]", line) for line in lines):
        return True
    is_wall = [sum(map(line.count, _WALLS)) >= len(line) // 2 for line in (lines[0], lines[-1])]
    if len(lines) > 2 and len(lines[0]) >= 5 and all(is_wall):
        return True
    if any(re.search(f"[{_WALLS}] [{_WALLS}]", line) for line in lines):
        raise JaxrlError(
            "every other column is blank; set map.spaced to true if the spaces only part the cells, "
            "or to false if they are free cells"
        )
    return False


def _text_rows(written: Lines, every_line: Lines, spaced: bool) -> list[list[Mark]]:
    """A character for each cell. Where spaces are the free cells, rows get back what an editor stripped."""
    has_dots = any(re.search("[.F]", line) for _, line in written)
    indent = min(len(line) - len(line.lstrip(" ")) for _, line in written)
    if has_dots and not any(" " in line.strip()[:: 1 + spaced] for _, line in written):
        lines, width = written, 0
    else:
        lines = [(number, line.rstrip()) for number, line in every_line[written[0][0] - 1 : written[-1][0]]]
        width, indent = max(len(line) for _, line in written), indent if spaced else 0
        # In a walled or double-spaced map an empty line is only spacing. Elsewhere it is a row of free cells.
        top_walls = sum(map(written[0][1].count, _WALLS)) * (1 + spaced)
        walled = top_walls >= width - indent - 1 and all(line[indent] != " " for _, line in written)
        if walled or (len(written) > 2 and not any(line for _, line in lines[1::2])):
            lines = written
    return [
        [Mark(cell, number, column) for column, cell in enumerate(line.ljust(width), start=1)][indent :: 1 + spaced]
        for number, line in lines
    ]


def _check_size(rows: list[list[Mark]]) -> None:
    widths = [len(row) for row in rows]
    if max(len(rows), *widths) > MAX_SIDE:
        raise JaxrlError(f"the map is {len(rows)}×{max(widths)}, and the limit is {MAX_SIDE}×{MAX_SIDE}")
    usual = max(widths, key=widths.count)
    for row in rows:
        if len(row) != usual:
            raise JaxrlError(f"line {row[0].line} is ragged: it has {len(row)} cells, where other rows have {usual}")
