import jax
import numpy as np
import pytest
from probes import KEY

from jaxrl import HybridAction
from jaxrl.envs.moving import ACCELERATE, BRAKE, TURN, Moving, MovingWorld

pytestmark = pytest.mark.usefixtures("strict_ranks")

compiled_step = jax.jit(Moving().step)


def step(choice, parameters=(0.8, 1.0), x=0.0, speed=1.0, time=0):
    """From (x, 0), heading along the x axis, with the target at (0.5, 0)."""
    world = MovingWorld(np.float32([x, 0]), speed, 0.0, np.float32([0.5, 0]), time)
    return compiled_step(KEY, world, HybridAction(choice, np.float32(parameters)))[1]


@pytest.mark.parametrize(
    ("choice", "parameters", "motion"),
    [
        (ACCELERATE, (0.8, 1), [0.007, 0, 1.4, 1, 0]),
        (ACCELERATE, (5, 1), [0.0075, 0, 1.5, 1, 0]),
        (TURN, (0.8, 1), [0, 0.005, 1, 0, 1]),
        (TURN, (0.8, -1 / 3), [0.005 * 0.75**0.5, -0.0025, 1, 0.75**0.5, -0.5]),
        (BRAKE, (0.8, 1), [0.0045, 0, 0.9, 1, 0]),
    ],
)
def test_each_choice_by_hand(choice, parameters, motion):
    outcome, distance = step(choice, parameters), np.hypot(0.5 - motion[0], motion[1])
    np.testing.assert_allclose(outcome.obs, [*motion, 0.5, 0, distance, 0, 1 / 200], atol=1e-6)
    assert outcome.reward == pytest.approx(0.5 - distance - 0.001, abs=1e-6)
    assert not outcome.done


def test_only_stopping_inside_the_target_succeeds():
    parked, passing, short = step(BRAKE, x=0.45, speed=0.05), step(BRAKE, x=0.45), step(BRAKE, speed=0.05)
    np.testing.assert_allclose(parked[1:], [0.999, True, False], atol=1e-6)
    assert (passing.obs[8], passing.done) == (1, False)
    assert (short.obs[2], short.done) == (0, False)


def test_leaving_the_square_or_taking_step_201_fails():
    assert step(BRAKE, x=0.999)[1:] == (-1, True, False)
    assert step(BRAKE, time=200)[1:] == (-1, True, False)
    assert not step(BRAKE, time=199).done


def test_starts_are_at_rest_and_cover_their_ranges():
    obs = np.asarray(jax.jit(jax.vmap(Moving().reset))(jax.random.split(KEY, 2_000))[1])[:, :7]
    extent = np.array([1, 1, 0, 1, 1, 0.9, 0.9])
    np.testing.assert_allclose([obs.min(axis=0), obs.max(axis=0)], [-extent, extent], atol=0.01)
