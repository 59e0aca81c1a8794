import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name)), capsys.readouterr().out

    return run_example


def test_thousand_seeds(run):
    _, printed = run("thousand_seeds.py", "4")
    assert re.search(r"Solved .* 4 of 4", printed) and "it goes down" in printed


def test_own_loop(run):
    without_learning, with_learning = run("own_loop.py")[0]["counts"]
    assert with_learning > 450 > without_learning


def test_own_parts(run):
    results = run("own_parts.py")[0]["results"]
    assert results.final_returns.min() > -15  # doing nothing earns about -75 and -155
