import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrl.core import randomness


@given(st.integers(0, 2**31 - 1))
def test_draws_are_those_of_jax(seed):
    key, shape = jax.random.key(seed), (3, 5)
    np.testing.assert_array_equal(randomness.uniform(key, shape), jax.random.uniform(key, shape))
    np.testing.assert_allclose(randomness.normal(key, shape), jax.random.normal(key, shape), rtol=1e-5)
    np.testing.assert_allclose(randomness.gumbel(key, shape), jax.random.gumbel(key, shape), rtol=1e-5)
    assert jnp.all(randomness.split(key, 3) == jax.random.split(key, 3))
    assert randomness.fold_in(key, seed // 3) == jax.random.fold_in(key, seed // 3)


@pytest.mark.parametrize("make", [jax.random.PRNGKey, lambda seed: jax.random.key(seed, impl="rbg")])
def test_other_kinds_of_key_give_independent_draws(make):
    draws = np.array(
        [randomness.normal(key, (4_000,)) for key in [make(1), make(2), *jax.random.split(make(1), 3)[1:]]]
    )
    np.testing.assert_allclose(np.cov(draws), np.eye(4), atol=0.08)
