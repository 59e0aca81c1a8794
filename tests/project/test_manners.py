import ast
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrl

PACKAGE = Path(jaxrl.__file__).parent
LAYERS = [  # a module may import its own package, and those on earlier lines
    ["errors"],
    ["core"],
    ["agents", "envs", "replay", "reporting"],
    ["experiment"],
    ["evaluation"],
    ["loop", "catalog"],
    ["descriptions", "presets"],
    ["running"],
    ["config"],
    ["analysis"],
    ["search"],
    ["cli"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "jaxrl":
            yield from [node.module.split(".")[1]] if "." in node.module else (alias.name for alias in node.names)


def test_imports_point_down_only():
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or not path.name.startswith("__")]
    for path in paths:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert not [name for name in imported_packages(path) if name != own and LEVEL[name] >= LEVEL[own]], path


def test_using_the_library_loads_nothing_heavy_and_changes_nothing_global():
    program = """
import sys, jaxrl, jaxrl.cli.main
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
jaxrl.train, jaxrl.load, jaxrl.preset("pendulum"), jaxrl.preset("maze")
assert not {"gymnax", "matplotlib", "pandas", "optuna"} & set(sys.modules)
assert {name: jax.config.values[name] for name in before} == before
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", jaxrl.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(jaxrl, name).__doc__
