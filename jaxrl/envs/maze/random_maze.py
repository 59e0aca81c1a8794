"""A maze with a new map for each episode."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import randomness
from jaxrl.core.component import setting, setting_fields
from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze.base import Maze
from jaxrl.envs.maze.exact import Cell
from jaxrl.envs.maze.gridworld import GridWorld
from jaxrl.envs.maze.rules import MazeWorld, Observation

_MAX_SIDE = 32  # a row of the map is one 32-bit word


class RandomMaze(Maze):
    """From the first corner to the last, among obstacles that are drawn anew until the maze can be solved.

    A hash of the map puts a quarter of all maps aside. `reset` draws only those, and training never does.
    """

    size: int | tuple[int, int] = setting(5, "the side, or the height and the width", at_least=3, at_most=_MAX_SIDE)
    observation: Observation = setting("view", "view, coordinates (scaled to 0..1), raw or one-hot")
    # Past 0.4 so few maps can be solved that drawing one takes longer than the episode.
    density: float = setting(0.2, "chance that a cell is an obstacle", at_least=0.01, at_most=0.4)

    def check(self) -> None:
        if self.max_steps < sum(self.shape) - 2:
            raise JaxrlError(
                f"max_steps ({self.max_steps}) is less than the shortest path ({sum(self.shape) - 2} steps)"
            )

    def with_obstacles(self, cells: Iterable[Cell]) -> GridWorld:
        """The `GridWorld` of one map, with the same observation and rewards."""
        shared = {field.name: getattr(self, field.name) for field in setting_fields(Maze)}
        return GridWorld(**shared, obstacles=tuple(cells), start=self.start_cell, goal=self.goal_cell)

    def is_held_out(self, walls: Array) -> Array:
        """Whether a map is kept for evaluation."""
        # Each cell has a fixed random weight, so one obstacle more or less moves a map to either side by chance.
        weights = np.random.RandomState(0).randint(0, 2**32, (_MAX_SIDE, _MAX_SIDE), np.uint32)
        total = jnp.sum(jnp.where(walls, weights[: self.shape[0], : self.shape[1]], 0), dtype=jnp.uint32)
        return ((total ^ (total >> 16)) * jnp.uint32(2_654_435_761)) >> 30 == 3

    def new_map(self, key: Array, training: bool) -> Array:
        def draw(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            attempt, _, _ = carry
            walls = randomness.uniform(randomness.fold_in(key, attempt), self.shape) < self.density
            walls = walls.at[self.start_cell].set(False).at[self.goal_cell].set(False)
            return attempt + 1, walls, self._is_solvable(walls) & (self.is_held_out(walls) != training)

        first = jnp.zeros((), jnp.int32), jnp.zeros(self.shape, bool), jnp.zeros((), bool)
        return jax.lax.while_loop(lambda carry: ~carry[2], draw, first)[1]

    def walls_of(self, world: MazeWorld) -> Array:
        assert world.walls is not None
        return world.walls

    def distances_of(self, world: MazeWorld) -> Array:
        free = ~self.walls_of(world)

        def widen(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            steps, ring = carry
            edge = jnp.pad(ring, 1)
            ring = (edge[:-2, 1:-1] | edge[2:, 1:-1] | edge[1:-1, :-2] | edge[1:-1, 2:]) & free & (steps < 0)
            return jnp.where(ring, steps.max() + 1, steps), ring

        goal = jnp.zeros(self.shape, bool).at[self.goal_cell].set(True)
        return jax.lax.while_loop(lambda carry: carry[1].any(), widen, (goal.astype(jnp.int32) - 1, goal))[0]

    def _is_solvable(self, walls: Array) -> Array:
        """A flood fill on rows of bits, cheap enough to run on every draw."""
        bits = jnp.uint32(1) << jnp.arange(self.shape[1], dtype=jnp.uint32)
        free = jnp.sum(jnp.where(walls, 0, bits[None]), axis=1, dtype=jnp.uint32)

        def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            wet = carry[0]
            edge = jnp.pad(wet, 1)
            wetter = (wet | wet << 1 | wet >> 1 | edge[:-2] | edge[2:]) & free
            return wetter, (wetter != wet).any()

        start = jnp.zeros_like(free).at[0].set(1)
        wet, _ = jax.lax.while_loop(lambda carry: carry[1], spread, (start, jnp.ones((), bool)))
        return wet[-1] & bits[-1] != 0
