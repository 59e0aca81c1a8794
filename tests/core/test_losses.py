import jax
import numpy as np
import pytest

from jaxrl import Batch
from jaxrl.core.losses import bootstrap_target, linear_decay, td_loss

BATCH = Batch(None, None, np.float32([1, 2, 3]), None, np.array([False, False, True]), np.array([1, 3, 1]))


def test_the_target_discounts_by_the_horizon_and_stops_at_termination():
    assert bootstrap_target(BATCH, np.float32([8, 8, np.nan]), 0.5).tolist() == [5, 3, 3]


def test_no_gradient_passes_through_the_target():
    assert jax.grad(lambda value: bootstrap_target(BATCH, value, 0.5).sum())(np.ones(3)).tolist() == [0, 0, 0]


def test_a_column_of_values_is_refused_and_not_broadcast():
    with pytest.raises(AssertionError):
        bootstrap_target(BATCH, np.ones((3, 1)), 0.5)


@pytest.mark.parametrize(("huber", "expected"), [(False, (0.25 + 2 * 9) / 2), (True, (0.125 + 2 * 2.5) / 2)])
def test_td_loss(huber, expected):
    assert td_loss(np.float32([0.5, -3]), np.float32([1, 2]), huber) == expected


def test_linear_decay_ends_and_stays():
    np.testing.assert_allclose(
        jax.jit(linear_decay)(1.0, 0.2, 100, np.array([0, 25, 100, 2**31 - 1])), [1, 0.8, 0.2, 0.2]
    )
