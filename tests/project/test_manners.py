import ast
import inspect
import subprocess
import sys

import pytest

import jaxrl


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
    value = getattr(jaxrl, name)
    source = ast.parse(inspect.getsource(value))  # a dataclass makes up a `__doc__` of its own
    assert ast.get_docstring(source if inspect.ismodule(value) else source.body[0])
