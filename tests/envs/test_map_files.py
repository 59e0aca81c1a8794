import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl import JaxrlError
from jaxrl.envs import GridWorld
from jaxrl.envs.maze.map_files import read_map

DRAWN, DIGITS = "S.#.\n..#.\n#.G.\n", "S 0 1 0\n0 0 1 0\n1 0 G 0\n"
CLEAN = GridWorld(size=(3, 4), obstacles=[(0, 2), (1, 2), (2, 0)], start=(0, 0), goal=(2, 2))
SPELLINGS = {
    "clean": DRAWN,
    "windows": DRAWN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + DRAWN,
    "blank lines": "\n\n" + DRAWN.replace("\n", "\n \n"),
    "no last line end": DRAWN.strip(),
    "trailing spaces": DRAWN.replace("\n", "  \t\n", 2),
    "indented": "".join(f"  {line}\n" for line in DRAWN.split()),
    "lower case": DRAWN.lower(),
    "spaces between digits": DIGITS,
    "bare digits": DIGITS.replace(" ", ""),
    "commas": DIGITS.replace(" ", ","),
    "commas and spaces": DIGITS.replace(" ", ", "),
    "semicolons": DIGITS.replace(" ", ";"),
    "tabs": DIGITS.replace(" ", "\t"),
    "spreadsheet margins": ",,,,,\n" + "".join(f",{line.replace(' ', ',')},\n" for line in DIGITS.splitlines()),
}


@pytest.fixture(scope="module")
def file_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("maps") / "maze.txt"

    def write(text):
        path.write_bytes(text.encode())
        return path

    return write


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(file_of, spelling):
    assert GridWorld.from_file(file_of(SPELLINGS[spelling])) == CLEAN


@pytest.mark.parametrize("text", ["S  #\n #  \n#G  \n", "S  #\n #\n#G\n"], ids=["kept", "stripped"])
def test_spaces_are_free_cells_even_if_an_editor_stripped_them(file_of, text):
    assert GridWorld.from_file(file_of(text)) == GridWorld.from_file(file_of("S..#\n.#..\n#G..\n"))


def test_a_row_of_spaces_between_others_is_part_of_the_map(file_of):
    assert GridWorld.from_file(file_of("S #\n   \n# G\n")) == GridWorld.from_file(file_of("S.#\n...\n#.G\n"))


def test_a_grid_saved_by_numpy_reads(tmp_path):
    np.savetxt(tmp_path / "maze.txt", CLEAN.walls)
    assert GridWorld.from_file(tmp_path / "maze.txt", start=(0, 0), goal=(2, 2)) == CLEAN


@given(
    rows=st.integers(2, 6).flatmap(lambda n: st.lists(st.text("01", min_size=n, max_size=n), min_size=1, max_size=6)),
    separator=st.sampled_from(["", " ", ",", ";", "\t", None]),
    ending=st.sampled_from(["\n", "\r\n", " \n", "\n\n"]),
)
def test_any_grid_reads_back(file_of, rows, separator, ending):
    drawn = [row.replace("0", ".").replace("1", "#") if separator is None else separator.join(row) for row in rows]
    walls = [(r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if cell == "1"]
    assert read_map(file_of(ending.join(drawn) + ending)) == {"size": (len(rows), len(rows[0])), "obstacles": walls}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("S..\n\n..\n..G\n", "line 3 is ragged: it has 2 cells"),
        ("0,0,0\n0,0,0,0\n0,0,0\n", "line 2 is ragged: it has 4 cells"),
        ("S..\n.?.\n..G\n", r"line 2, column 2: unknown character '\?'"),
        ("0,0,0\n0,,0\n", "line 2, column 2: an empty cell"),
        ("S..\n..S\n..G\n", "line 2, column 3: a second start; the first is on line 1"),
        ("S.G\nG..\n", "line 2, column 1: a second goal"),
        ("S#.\n.#G\n", "unreachable"),
        (" \n\n", "holds no map"),
        pytest.param(("." * 257 + "\n") * 2, "2×257, and the limit is 256×256", id="wide"),
        pytest.param("." * 2**21, "too large", id="huge"),
    ],
)
def test_a_bad_map_is_refused_with_its_file_and_cause(file_of, text, cause):
    with pytest.raises(JaxrlError, match=f"maze.txt: .*{cause}"):
        GridWorld.from_file(file_of(text))


def test_a_goal_set_on_a_wall_is_refused(file_of):
    with pytest.raises(JaxrlError, match=r"maze.txt: the goal \(0, 2\) is blocked"):
        GridWorld.from_file(file_of(DRAWN), goal=(0, 2))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(JaxrlError, match="cannot read the map"):
        GridWorld.from_file(tmp_path / "absent.txt")


def test_the_episode_limit_grows_to_fit_unless_it_is_set(file_of):
    path = file_of("S" + "." * 248 + "G")
    assert GridWorld.from_file(path).max_steps == 498
    with pytest.raises(JaxrlError, match=r"max_steps \(200\) is less than the shortest path \(249"):
        GridWorld.from_file(path, max_steps=200)


@pytest.mark.parametrize("text", ["sep=;\nS;1\n0;G", "S,1E+00\n0.000e+00,G", '"S","1"\n"0","G"'])
def test_a_grid_as_other_programs_write_it(tmp_path, text):
    (tmp_path / "map.csv").write_text(text)
    assert GridWorld.from_file(tmp_path / "map.csv") == GridWorld((2, 2), obstacles=[(0, 1)], start=(0, 0), goal=(1, 1))
