import importlib

import jax
import pytest
from hypothesis import HealthCheck, settings

from jaxrl.running.request import Arm, arms_of

# A GPU rounds the inputs of a product by default, which the references would not forgive.
jax.config.update("jax_default_matmul_precision", "highest")

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def short_runs(monkeypatch, tmp_path):
    """Work in an empty folder, and cut every run that is trained to a few steps."""
    training = importlib.import_module("jaxrl.running.train")
    short = {"steps": 160, "warmup_steps": 32, "batch_size": 8, "evaluations": 2, "eval_episodes": 2}
    short |= {"final_episodes": None}

    def short_arms(experiments, sweep):
        return [Arm.of(arm.experiment.override(short), arm.settings) for arm in arms_of(experiments, sweep)]

    monkeypatch.setattr(training, "arms_of", short_arms)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def strict_ranks():
    """Make a silent broadcast between ranks an error. Other libraries' code may not pass."""
    with jax.numpy_rank_promotion("raise"):
        yield
