import gymnasium
import jax
import numpy as np
import pytest
from probes import HYBRID, KEY, UNEVEN, largest_correlation

from jaxrl import Box, Discrete, JaxrlError
from jaxrl.core import spaces

pytestmark = pytest.mark.usefixtures("strict_ranks")


def test_unit_scaling_maps_each_range_and_clips():
    unit, value = np.float32([[-1, 1], [0, 0.5]]), np.float32([[1, -10], [1.5, -15]])
    np.testing.assert_allclose(UNEVEN.from_unit(unit), value)
    np.testing.assert_allclose(UNEVEN.to_unit(value), unit)
    np.testing.assert_allclose(UNEVEN.from_unit(np.float32([7, -7])), [2, -30])


def test_samples_are_uniform_and_independent():
    samples = np.column_stack(jax.tree.leaves(jax.jit(lambda: spaces.sample(KEY, (HYBRID, UNEVEN), (4_000,)))()))
    np.testing.assert_allclose(samples.min(axis=0), [0, 1, -30, 1, -30], rtol=0.01)
    np.testing.assert_allclose(samples.max(axis=0), [2, 2, -10, 2, -10], rtol=0.01)
    np.testing.assert_allclose(samples.mean(axis=0), [1, 1.5, -20, 1.5, -20], rtol=0.04)
    assert largest_correlation(samples) < 0.06


def test_flatten_joins_parts_with_choices_one_hot():
    space = {"a": Discrete(3), "b": Box(0, 9, (2, 1))}
    flat = spaces.flatten(space, {"a": np.array([2, 0]), "b": np.array([[[4], [5]], [[6], [7]]])})
    assert flat.tolist() == [[0, 0, 1, 4, 5], [1, 0, 0, 6, 7]]
    assert spaces.size(space) == 5


def test_a_value_of_the_wrong_shape_is_refused():
    with pytest.raises(JaxrlError, match=r"shape \(3,\) does not fit"):
        spaces.flatten(UNEVEN, np.zeros(3))


def test_boxes_compare_by_value():
    assert len({Box(0, 1, (2,)), Box([0, 0], [1.0, 1.0]), Box(0, 2, (2,)), Box(0, 1, (2,), bool)}) == 3


def test_gymnasium_spaces_convert():
    theirs = gymnasium.spaces
    space = theirs.Dict({"a": theirs.Tuple([theirs.Discrete(3), theirs.Box(-1, 2, (2,), np.float64)])})
    assert spaces.as_space(space) == {"a": (Discrete(3), Box(-1, 2, (2,)))}


@pytest.mark.parametrize("space", [gymnasium.spaces.Text(3), {}, "box"])
def test_other_spaces_are_refused(space):
    with pytest.raises(JaxrlError, match="not a supported space"):
        spaces.as_space(space)


def test_choices_with_a_start_are_one_hot_from_it():
    theirs = gymnasium.spaces
    space = spaces.as_space((theirs.Discrete(3, start=-1), theirs.MultiDiscrete([2, 3], start=[5, 0])))
    assert spaces.flatten(space, (-1, [6, 1])).tolist() == [1, 0, 0, 0, 1, 0, 1, 0]
    assert spaces.index_of(space, (0, [6, 1])) == 1 * 6 + 1 * 3 + 1
    assert spaces.value_at(space[1], np.int32(4)).tolist() == [6, 1]


def test_a_box_of_integers_is_sampled_evenly():
    counts = np.bincount(Box(0, 2, (), np.int32).sample(KEY, (6_000,)))
    np.testing.assert_allclose(counts / 6_000, [1 / 3] * 3, atol=0.02)
