import jax
import numpy as np
import pytest
from probes import KEY
from scipy import stats

from jaxrl.envs import GridWorld
from jaxrl.envs.maze.grading import grade_map

# The way from the start leads away from the goal at first, and the cell (0, 4) is cut off.
MAZE = GridWorld(
    size=(4, 5), obstacles=[(0, 3), (1, 4), (2, 1), (2, 2), (1, 2)], start=(1, 1), goal=(2, 3), observation="one-hot"
)
OPTIMAL = np.nan_to_num(MAZE.optimal_q(0.9))
STARTS = MAZE.distances > 0


@jax.jit
def grade(env, table):
    return grade_map(env, env.reset(KEY)[0], lambda obs: table.reshape(-1, 4)[obs], 0.9)


@pytest.mark.parametrize(("gamma", "step_cost"), [(0.9, 0.01), (1.0, 0.01), (0.5, 0.0), (0.99, 2.0), (0.0, 0.1)])
def test_optimal_q_equals_plain_value_iteration(gamma, step_cost):
    free = [cell for cell in np.ndindex(4, 5) if cell not in MAZE.obstacles]
    q = np.zeros((4, 5, 4))
    for _ in range(200):
        for row, column in free:
            for action, cell in enumerate([(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)]):
                reached = cell if cell in free else (row, column)
                q[row, column, action] = 1 if reached == MAZE.goal else gamma * q[reached].max() - step_cost
    for cell in [*MAZE.obstacles, MAZE.goal, (0, 4)]:
        q[cell] = np.nan
    np.testing.assert_allclose(MAZE.replace(step_cost=step_cost).optimal_q(gamma), q, atol=1e-9)


@pytest.mark.parametrize("potential", [0, 2])
def test_optimal_values_get_full_marks(potential):
    manhattan = np.abs(np.indices((4, 5)) - np.reshape(MAZE.goal, (2, 1, 1))).sum(axis=0)
    found = grade(MAZE.replace(potential=potential), OPTIMAL + potential * manhattan[..., None] / 5)
    perfect = dict.fromkeys(found, 1) | {"q_correlation": -1, "q_error": 0, "shortest_path": 7}
    # Adding the potential back splits ties by rounding, which moves the ranks a little.
    assert jax.device_get(found) == pytest.approx(perfect, abs=0.02 if potential else 1e-5)


def test_bad_values_are_measured():
    table = np.random.default_rng(0).integers(0, 6, OPTIMAL.shape) / 8
    found = grade(MAZE, table)
    best = table.max(axis=2)[STARTS]
    assert found["q_correlation"] == pytest.approx(stats.spearmanr(best, MAZE.distances[STARTS]).statistic, abs=1e-5)
    assert found["q_error"] == pytest.approx(np.abs(table - OPTIMAL)[STARTS].mean(), abs=1e-5)
    assert found["q_spread"] == pytest.approx(stats.iqr(best) / stats.iqr(OPTIMAL.max(axis=2)[STARTS]), abs=1e-5)
    assert grade(MAZE, OPTIMAL / 4)["q_spread"] == pytest.approx(0.25, abs=1e-5)


def test_a_policy_that_only_goes_up_succeeds_from_below_the_goal_alone():
    found = grade(MAZE, np.zeros_like(OPTIMAL))
    assert found["success"] == 0
    assert np.isnan(found["path_ratio"])
    assert found["success_all_starts"] == pytest.approx(1 / STARTS.sum())


def test_a_detour_shows_in_the_path_ratio():
    table = OPTIMAL.copy()
    table[1, 1, 0] = table[0, 1, 2] = 9  # up and round, two steps longer
    assert grade(MAZE, table)["path_ratio"] == pytest.approx(9 / 7)
