"""Exact answers for a map, as yardsticks. `walls` is a boolean grid; cells are numbered row by row."""

import collections

import numpy as np

Cell = tuple[int, int]

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)], np.int32)  # up, down, left, right
GOAL_REWARD = 1.0


def successors(walls: np.ndarray) -> np.ndarray:
    """The cell that each action leads to from each cell, as [cell, action]."""
    cells = np.argwhere(np.ones_like(walls))
    targets = cells[:, None] + MOVES
    blocked = np.pad(walls, 1, constant_values=True)[targets[..., 0] + 1, targets[..., 1] + 1]
    return np.where(blocked[..., None], cells[:, None], targets) @ (walls.shape[1], 1)


def distances(walls: np.ndarray, goal: Cell) -> np.ndarray:
    """The steps from each cell to the goal, by breadth-first search; −1 for walls and cells cut off from it."""
    neighbours, found = successors(walls).tolist(), [-1] * walls.size
    frontier = collections.deque([goal[0] * walls.shape[1] + goal[1]])
    found[frontier[0]] = 0
    while frontier:
        cell = frontier.popleft()
        for neighbour in neighbours[cell]:
            if found[neighbour] < 0:
                found[neighbour] = found[cell] + 1
                frontier.append(neighbour)
    return np.reshape(found, walls.shape)


def optimal_q(walls: np.ndarray, goal: Cell, gamma: float, step_cost: float) -> np.ndarray:
    """Q* as [row, column, action], by value iteration. NaN at the goal and wherever it cannot be reached."""
    steps, moves = distances(walls, goal).ravel(), successors(walls)
    q = np.full(moves.shape, -step_cost * steps.max() - 1, float)
    for _ in range(steps.max() + 1):  # from below, each sweep settles the cells one step farther from the goal
        q = np.where(steps[moves] == 0, GOAL_REWARD, gamma * q.max(axis=1)[moves] - step_cost)
    return np.where(steps[:, None] > 0, q, np.nan).reshape(*walls.shape, len(MOVES))
