"""A maze as an environment: its rules, with how it is graded and drawn."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.types import PyTree
from jaxrl.envs import canvas
from jaxrl.envs.base import Criterion
from jaxrl.envs.maze.grading import CRITERIA, grade_map
from jaxrl.envs.maze.rules import MazeRules, MazeWorld

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxrl.results.results import Results


class Maze(MazeRules):
    """What every maze inherits."""

    def grade(self, keys: Array, q_values: Callable[[PyTree], Array], gamma: ArrayLike) -> dict[str, Array]:
        worlds = jax.vmap(self.reset)(keys)[0]
        if worlds.walls is None:  # there is only one map
            worlds = jax.tree.map(lambda stacked: stacked[:1], worlds)
        grades = jax.lax.map(lambda world: grade_map(self, world, q_values, gamma), worlds)
        return jax.tree.map(jnp.nanmean, grades)

    @property
    def grade_criteria(self) -> tuple[Criterion, ...]:
        return CRITERIA

    def draw_frame(self, world: MazeWorld, obs: PyTree) -> np.ndarray:
        cells = np.array(self.walls_of(world), np.uint8)
        cells[self.goal_cell], cells[tuple(world.position)] = 2, 3
        return canvas.grid(cells, ["#f1f1f1", "#444444", canvas.GREEN, canvas.RED])

    def draw_results(self, results: "Results") -> dict[str, "Figure"]:
        from jaxrl.envs.maze.picture import maze_figure

        return {"maze": maze_figure(self, results, 0, "last")} if results.grades else {}
