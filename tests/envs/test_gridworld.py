import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY

from jaxrl import JaxrlError
from jaxrl.envs import GridWorld

pytestmark = pytest.mark.usefixtures("strict_ranks")

UP, DOWN, LEFT, RIGHT = range(4)
MAZE = GridWorld(size=(3, 4), obstacles=[(1, 1)], max_steps=9)


@jax.jit
def move(env, cell, action, time=0):
    world = env.world_at(cell)._replace(time=time)
    after, outcome = env.step(KEY, world, action)
    return after.position, outcome, env.shaping(world, after, 0.9)


@pytest.mark.parametrize(
    ("cell", "action", "reached"),
    [
        ((1, 2), UP, [0, 2]),
        ((1, 2), DOWN, [2, 2]),
        ((1, 2), RIGHT, [1, 3]),
        ((0, 2), LEFT, [0, 1]),
        ((1, 2), LEFT, [1, 2]),
        ((0, 0), UP, [0, 0]),
        ((0, 0), LEFT, [0, 0]),
        ((2, 0), DOWN, [2, 0]),
        ((0, 3), RIGHT, [0, 3]),
    ],
)
def test_a_move_costs_the_same_whether_or_not_it_is_blocked(cell, action, reached):
    position, outcome, shaping = move(MAZE, cell, action)
    assert position.tolist() == reached
    assert (outcome.reward, outcome.done, shaping) == (np.float32(-0.01), False, 0)


def test_the_goal_terminates_and_the_limit_truncates():
    assert move(MAZE, (2, 2), RIGHT, 0)[1][1:] == (1, True, False)
    assert move(MAZE, (0, 0), UP, 7)[1][2:] == (False, False)
    assert move(MAZE, (0, 0), UP, 8)[1][2:] == (False, True)


@pytest.mark.parametrize(
    ("observation", "expected"),
    [("raw", [0, 2]), ("coordinates", [0, 2 / 3]), ("one-hot", [2]), ("view", [1, 1, 1, 0, 0, 0, 1, 0, 0, 0, 2 / 3])],
)
def test_observations(observation, expected):
    _, outcome, _ = move(MAZE.replace(observation=observation, view_radius=1), (1, 2), UP)
    np.testing.assert_allclose(np.hstack(jax.tree.leaves(outcome.obs)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("option", "closer", "farther", "blocked", "arriving"),
    [
        ({"wall_penalty": 1}, 0, 0, -1, 0),
        ({"closer_bonus": 0.2}, 0.2, 0, 0, 0.2),
        ({"farther_cost": 0.3}, 0, -0.3, 0, 0),
        ({"distance_cost": 0.1}, -0.02, -0.06, -0.04, 0),
        ({"potential": 5}, 2 - 0.9, 2 - 2.7, 2 - 1.8, 1),
    ],
    ids=str,
)
def test_each_shaping_option_by_hand(option, closer, farther, blocked, arriving):
    moves = [((1, 2), DOWN), ((1, 2), UP), ((1, 2), LEFT), ((2, 2), RIGHT)]  # (1, 2) is 2 from the goal, of at most 5
    results = [move(MAZE.replace(**option), cell, action) for cell, action in moves]
    np.testing.assert_allclose([shaping for *_, shaping in results], [closer, farther, blocked, arriving], atol=1e-6)
    np.testing.assert_allclose([outcome.reward for _, outcome, _ in results], [-0.01, -0.01, -0.01, 1])


@jax.jit
def training_starts(env, progress):
    return jax.vmap(env.training_reset, (0, None))(jax.random.split(KEY, 400), progress)[0].position


@pytest.mark.parametrize(
    ("starts", "progress", "reach"),
    [("curriculum", 0.0, 1), ("curriculum", 0.25, 3), ("curriculum", 0.9, 5), ("random", 0.0, 5)],
)
def test_training_starts_fill_the_cells_within_reach_of_the_goal(starts, progress, reach):
    found = np.unique(training_starts(MAZE.replace(starts=starts), progress), axis=0)
    distances = np.array([[5, 4, 3, 2], [4, -1, 2, 1], [3, 2, 1, 0]])
    np.testing.assert_array_equal(found, np.argwhere((distances > 0) & (distances <= reach)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"start": (5, 0)}, r"start \(5, 0\) is outside"),
        ({"obstacles": [(-1, 0)]}, "obstacle .* is outside"),
        ({"goal": (2, 2), "obstacles": [(2, 2)]}, "goal .* is blocked"),
        ({"start": (4, 4)}, "same cell"),
        ({"obstacles": [(0, 1), (1, 0)]}, "unreachable"),
        ({"max_steps": 7}, r"shortest path \(8 steps\)"),
        ({"size": 1}, "two free cells"),
        ({"size": 10_000}, "at most 256"),
    ],
)
def test_impossible_mazes_are_refused(settings, cause):
    with pytest.raises(JaxrlError, match=cause):
        GridWorld(**settings)


def test_known_values_of_the_default_maze():
    env = GridWorld()
    assert env.shortest_path == 8
    assert env.best_return == pytest.approx(0.93)
    assert env.optimal_q(0.9)[0, 0].max() == pytest.approx(0.4261, abs=5e-5)


@pytest.mark.parametrize(
    ("size", "success", "earned", "rewarding"), [(5, 0.868, -0.070, 0.0092), (8, 0.4, -1.25, 0.0024)]
)
def test_known_values_of_a_random_policy(size, success, earned, rewarding):
    # The chance of being in each cell is carried forward exactly, so nothing is sampled.
    env, cells = GridWorld(size=size, observation="one-hot"), np.argwhere(np.ones((size, size)))
    every_move = jax.vmap(jax.vmap(move, (None, None, 0)), (None, 0, None))
    _, outcome, _ = jax.device_get(every_move(env, cells, jnp.arange(4)))
    chance, totals = np.eye(size * size)[0], np.zeros(3)
    for _ in range(env.max_steps):
        flow = np.outer(chance, np.full(4, 0.25))
        totals += (flow * outcome.terminated).sum(), (flow * outcome.reward).sum(), flow.sum()
        chance = np.bincount(outcome.obs.ravel(), (flow * ~outcome.terminated).ravel())
    np.testing.assert_allclose(totals[:2], [success, earned], atol=1e-3)
    assert totals[0] / totals[2] == pytest.approx(rewarding, abs=5e-5)
