import jax
import pytest
from hypothesis import HealthCheck, settings

# A GPU rounds the inputs of a product by default, which the references would not forgive.
jax.config.update("jax_default_matmul_precision", "highest")

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture
def strict_ranks():
    """Make a silent broadcast between ranks an error. Other libraries' code may not pass."""
    with jax.numpy_rank_promotion("raise"):
        yield
