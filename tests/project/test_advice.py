import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from quick import made_up

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "advice.py"


@pytest.fixture(scope="module")
def advice():
    return runpy.run_path(str(SCRIPT))


@pytest.mark.usefixtures("quick_compiles")
@pytest.mark.parametrize("claims", [[1, 2, 3, 5], [4, 6], [7, 8], [9, 10, 11, 12, 13], [14]], ids=str)
def test_the_quick_study_gives_each_claim_a_verdict_and_resumes(claims, advice, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["advice.py", *map(str, claims), "--quick", "--out", str(tmp_path)])
    advice["main"]()
    printed = capsys.readouterr().out
    assert re.findall(r"^(\d+)\. .*: (?:holds|does not hold|cannot tell)$", printed, re.M) == list(map(str, claims))
    assert not re.search(r"nan|inf\b", printed)

    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/tiles/*")}
    assert printed.startswith("\n".join(advice["Study"](tmp_path, quick=True).report(claims[0])))
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/tiles/*")}


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(1.1, 3, "holds"), (0.5, 3, "cannot tell"), (-1, 1, "does not hold")]
)
def test_a_verdict_needs_the_whole_interval_on_one_side(advice, low, high, verdict):
    assert advice["judge"](advice["Prediction"]("", None, "", above=1), low, high) == verdict
    assert advice["judge"](advice["Prediction"]("", None, "", below=-1), -high, -low) == verdict


def test_the_scores_of_curves_worked_out_by_hand(advice):
    results = made_up([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [0, 0.1, 0.2, 0.3, 1]], loss=[np.nan, 8, 4, 2, 1])
    assert advice["relapses"](results).tolist() == [0.25, 1, 0]
    assert advice["loss_against_return"](results) == pytest.approx([-((1 / 15) ** 0.5), 0, -1])
    assert advice["roughness"](results) == pytest.approx([np.log(2)] * 3)
