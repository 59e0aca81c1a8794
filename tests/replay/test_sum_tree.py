import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import KEY

from jaxrl.replay import sum_tree

assign = jax.jit(sum_tree.assign)
draw = jax.jit(sum_tree.draw, static_argnums=2)
DRAWS = 20_000


@pytest.mark.parametrize("size", [1, 33, 1_500])
@given(data=st.data())
def test_tree_agrees_with_a_plain_array_under_random_assignments(size, data):
    change = st.tuples(st.integers(0, size - 1), st.sampled_from([0.0, 1e-3, 0.5, 1.0, 7.0, 300.0]))
    tree, plain = sum_tree.init(size), np.zeros(size, np.float32)
    for changes in data.draw(st.lists(st.lists(change, min_size=4, max_size=4), min_size=1, max_size=6)):
        indices, weights = zip(*changes, strict=True)
        tree = assign(tree, np.int32(indices), np.float32(weights))
        for index in indices:
            plain[index] = max(weight for other, weight in changes if other == index)

    np.testing.assert_array_equal(np.ravel(tree[-1])[:size], plain)
    np.testing.assert_allclose([np.asarray(level).sum() for level in tree], plain.sum(), rtol=1e-5)
    if plain.any():
        indices, weights = jax.device_get(draw(KEY, tree, DRAWS))
        assert (weights > 0).all()
        np.testing.assert_array_equal(weights, plain[indices])
        np.testing.assert_allclose(np.bincount(indices, minlength=size) / DRAWS, plain / plain.sum(), atol=0.015)
