import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrl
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
    "spaces between symbols": "".join(f"  {' '.join(line)}\n" for line in DRAWN.split()),
    "A and B": "A.#.\n..#.\n#.B.\n",
    "the size first": "3 4\n" + DRAWN,
    "width by height": "4x3\n" + DIGITS,
    "pandas": ",0,1,2,3\n" + "".join(f"{i},{line.replace(' ', ',')}\n" for i, line in enumerate(DIGITS.splitlines())),
    "pandas with no index": "0,1,2,3\n" + DIGITS.replace(" ", ","),
    "pandas with no header": "".join(f"{i},{line.replace(' ', ',')}\n" for i, line in enumerate(DIGITS.splitlines())),
    "some blank cells": "S,,1,0\n0,,1,\n1,0,G,0\n",
    "only blank cells": "S,,#,\n,,#,\n#,,G,\n",
    "JSON": '[["S", 0, 1, 0],\n ["0", 0, true, false], [1, 0, "G", 0.0]]',
    "Python": "maze = [\n    ['S', ' ', '#', ' '],\n    [' ', ' ', '#', ' '],\n    ['#', ' ', 'G', ' '],\n]\n",
    "FrozenLake": "SFHF\nFFHF\nHFGF\n",
    "FrozenLake in Python": '["SFHF", "FFHF", "HFGF"]',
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
    assert read_map(file_of(ending.join(drawn) + ending), wall=1).settings == {
        "size": (len(rows), len(rows[0])),
        "obstacles": walls,
    }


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
        ("5 5\nS..\n..G\n", "gives the size 5 5, but the map is 2×3"),
        ("%%%%%\n%P..%\n%%%%%\n", "2 dots and a maze has one goal; choose it with env.goal"),
        ("S # #\n#   G\n", "set map.spaced to true"),
        ("[[0, 1], [0]]", "ragged"),
        ("[]", "no rows"),
        ("type octile\nheight 3\nwidth 2\nmap\n..\n..\n", "2×2, which is not the size in its heading"),
        ("S,,1\n0,,G\n", "column 2 is blank in every row"),
        (" \n\n", "holds no map"),
        pytest.param(("." * 257 + "\n") * 2, "2×257, and the limit is 256×256", id="wide"),
        pytest.param("." * 2**22, "too large", id="huge"),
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


WALLED = "#######\n#S  # #\n### # #\n#    G#\n#######\n"
AS_DIGITS = WALLED.translate(str.maketrans("# SG", "1000"))


@pytest.mark.parametrize(
    "text",
    [
        WALLED.translate(str.maketrans("#SG", "%P.")),
        WALLED.translate(str.maketrans("SG", "AB")),
        "\n".join(map(" ".join, WALLED.splitlines())),
        "type octile\nheight 5\nwidth 7\nmap\n" + WALLED.translate(str.maketrans("# ", "@.")).replace("@", "T", 3),
        "5 7\n" + AS_DIGITS,
        str(np.array([list(map(int, row)) for row in AS_DIGITS.split()])),
        "\n".join(map(",".join, WALLED.splitlines())).replace(" ", ""),
    ],
    ids=["Pac-Man", "A and B", "spaced", "Moving AI", "size", "NumPy's print", "blanks"],
)
def test_a_walled_maze_in_each_dialect(file_of, text):
    clean = GridWorld.from_file(file_of(WALLED))
    found = GridWorld.from_file(file_of(text))
    assert (found.walls.tolist(), found.start_cell, found.goal_cell) == (clean.walls.tolist(), (1, 1), (3, 5))


@pytest.mark.parametrize(
    "text",
    [
        WALLED.translate(str.maketrans("# SG", "0111")),
        WALLED.translate(str.maketrans("# ", "01")),
        "1000\n1101\n0100\n1111",
    ],
)
def test_a_grid_whose_walls_are_zeros_is_refused_until_the_option_says_so(file_of, text):
    with pytest.raises(JaxrlError, match=r"looks inverted.*map.wall"):
        GridWorld.from_file(file_of(text))
    assert jaxrl.preset("maze", {"map.wall": 0}, maze=file_of(text)).env.shortest_path == 6


@pytest.mark.parametrize(
    "text", ["00000\n00100\n00100\n00000\n00000", "000\n010\n000", "S0000\n01110\n00010\n00000\n0000G"]
)
def test_an_open_field_is_not_taken_for_inverted(file_of, text):
    assert len(GridWorld.from_file(file_of(text)).obstacles) == text.count("1")


def test_options_settle_what_a_file_leaves_open(file_of):
    assert [GridWorld.from_file(file_of("S # #\n    G\n"), spaced=each).shape for each in (True, False)] == [
        (2, 3),
        (2, 5),
    ]
    assert GridWorld.from_file(file_of("0,0,0\n0,,0\n"), wall="blank").obstacles == ((1, 1),)
    assert GridWorld.from_file(file_of("%%%%%%\n%P.G.%\n%%%%%%\n"), goal=(1, 4)).shortest_path == 3


def test_it_is_said_that_holes_become_walls(file_of, capsys):
    GridWorld.from_file(file_of("SH\nFG"))
    jaxrl.preset("maze", maze=file_of("SH\nFG"))
    assert capsys.readouterr().err.count("holes become walls") == 2
