"""A maze with one fixed map."""

import functools
import os
import sys
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.component import setting
from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze import exact
from jaxrl.envs.maze.base import Maze
from jaxrl.envs.maze.exact import GOAL_REWARD, Cell
from jaxrl.envs.maze.map_files import Map, read_map
from jaxrl.envs.maze.rules import MazeWorld


class GridWorld(Maze):
    """A grid with obstacles, 5×5 and empty by default. Cells are (row, column)."""

    obstacles: tuple[Cell, ...] = setting((), "blocked cells, each as row,column")
    start: Cell | None = setting(None, "the starting cell; if unset, the first free one")
    goal: Cell | None = setting(None, "the goal cell; if unset, the last free one")

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, wall: int | str | None = None, spaced: bool | None = None, **settings: Any
    ) -> "GridWorld":
        """The maze in a text or spreadsheet file. Unless it is set, the episode limit grows to fit the map.

        Args:
            wall: 0, 1 or "blank": which cells of a grid are walls, where the file leaves that open.
            spaced: Whether spaces only part the cells, where the file leaves that open.
        """
        found = read_map(path, wall, spaced, settings.get("goal"))
        if found.note:
            print(f"{path}: {found.note}", file=sys.stderr)
        return cls.from_map(path, found, **settings)

    @classmethod
    def from_map(cls, path: str | os.PathLike[str], found: Map, **settings: Any) -> "GridWorld":
        try:
            maze = cls(**{"max_steps": 1_000_000, **found.settings, **settings})
        except JaxrlError as error:
            raise JaxrlError(f"{path}: {error}") from None
        return maze.replace(max_steps=settings.get("max_steps", max(cls.max_steps, 2 * maze.shortest_path)))

    def check(self) -> None:
        vars(self)["obstacles"] = tuple(sorted(set(self.obstacles)))
        height, width = self.shape
        for name, cell in [("start", self.start), ("goal", self.goal), *(("obstacle", c) for c in self.obstacles)]:
            if cell is not None and not (0 <= cell[0] < height and 0 <= cell[1] < width):
                raise JaxrlError(f"the {name} {cell} is outside the {height}×{width} maze")
        if height * width - len(self.obstacles) < 2:
            raise JaxrlError("a maze needs at least two free cells, for the start and the goal")
        for name, cell in [("start", self.start_cell), ("goal", self.goal_cell)]:
            if self.walls[cell]:
                raise JaxrlError(f"the {name} {cell} is blocked by an obstacle")
        if self.shortest_path == 0:
            raise JaxrlError(f"the start and the goal are the same cell, {self.goal_cell}")
        if self.shortest_path < 0:
            raise JaxrlError(f"the goal {self.goal_cell} is unreachable from the start {self.start_cell}")
        if self.shortest_path > self.max_steps:
            raise JaxrlError(
                f"max_steps ({self.max_steps}) is less than the shortest path ({self.shortest_path} steps)"
            )

    @property
    def walls(self) -> np.ndarray:
        """The map as a boolean grid."""
        return _walls(self.shape, self.obstacles)

    @property
    def start_cell(self) -> Cell:
        return self.start or divmod(int(np.flatnonzero(~self.walls)[0]), self.shape[1])

    @property
    def goal_cell(self) -> Cell:
        return self.goal or divmod(int(np.flatnonzero(~self.walls)[-1]), self.shape[1])

    @property
    def distances(self) -> np.ndarray:
        """The steps from each cell to the goal, and −1 where there is no way."""
        return _distances(self.shape, self.obstacles, self.goal_cell)

    @property
    def shortest_path(self) -> int:
        """The steps from the start to the goal."""
        return int(self.distances[self.start_cell])

    @property
    def best_return(self) -> float:
        """The return of a shortest path."""
        return GOAL_REWARD - self.step_cost * (self.shortest_path - 1)

    @property
    def solved_return(self) -> float:
        """Only a shortest path earns this much; with no step cost, any path to the goal does."""
        return round(self.best_return - (self.step_cost or GOAL_REWARD) / 2, 9)

    def optimal_q(self, gamma: float) -> np.ndarray:
        """Q* of the unshaped task as [row, column, action]. NaN at the goal and where it cannot be reached."""
        return exact.optimal_q(self.walls, self.goal_cell, gamma, self.step_cost)

    def walls_of(self, world: MazeWorld) -> Array:
        return jnp.asarray(self.walls)

    def distances_of(self, world: MazeWorld) -> Array:
        return jnp.asarray(self.distances, jnp.int32)

    def new_map(self, key: Array, training: bool) -> None:
        return None


@functools.lru_cache(maxsize=64)
def _walls(shape: tuple[int, int], obstacles: tuple[Cell, ...]) -> np.ndarray:
    walls = np.zeros(shape, bool)
    walls[tuple(np.array(obstacles, int).reshape(-1, 2).T)] = True
    walls.flags.writeable = False
    return walls


@functools.lru_cache(maxsize=64)
def _distances(shape: tuple[int, int], obstacles: tuple[Cell, ...], goal: Cell) -> np.ndarray:
    steps = exact.distances(_walls(shape, obstacles), goal)
    steps.flags.writeable = False
    return steps
