import re
from pathlib import Path

import pytest

from jaxrl.cli import arguments, main
from jaxrl.config import read_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!#|http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (page.parent / target).exists()]


def test_the_commands_in_the_docs_parse(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [
        line.partition("#")[0].split() for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()
    ]
    parsed = [main._parse(words[1:]) for words in lines if words[0] == "jaxrl" and "my_module:MyEnv" not in words]
    experiments = [
        arguments.config_of(args).experiment for args in parsed if args.command in ("train", "sweep", "tune")
    ]
    assert len(experiments) >= 5


def test_the_toml_in_the_docs_reads(tmp_path):
    (tmp_path / "example.toml").write_text(blocks(ROOT / "docs" / "experiments.md", "toml")[0])
    found = read_config(tmp_path / "example.toml")
    assert (type(found.experiment.agent).__name__, found.sweep) == ("TD3", {"agent.tau": [0.005, 0.02]})


def test_the_pure_core_page_runs():
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "pure-core.md", "python")), names)
    assert names["scores"].returns.shape == (4, 20)
    assert names["info"].td_error.shape == (32,)
