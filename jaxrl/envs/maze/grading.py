"""How well action values solve one map, from every start at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.types import PyTree
from jaxrl.envs.base import Criterion
from jaxrl.envs.maze.exact import GOAL_REWARD, MOVES
from jaxrl.envs.maze.rules import MazeRules, MazeWorld

CRITERIA = (
    Criterion("reaches_goal", "reaches the goal in at least 80% of episodes", "success", at_least=0.8),
    Criterion("short_path", "path at most 1.5× the shortest", "path_ratio", at_most=1.5),
    Criterion("q_falls", "max Q falls with distance (ρ ≤ −0.8)", "q_correlation", at_most=-0.8, decisive=False),
)


def q_table(maze: MazeRules, world: MazeWorld, q_values: Callable[[PyTree], Array]) -> Array:
    """The values of the true task as [row, column, action]: what was learned, plus any shaping potential."""

    def row_of(cells: Array) -> Array:
        worlds = jax.vmap(maze.world_at, (0, None))(cells, world.walls)
        return q_values(jax.vmap(maze.observe)(worlds)) + jax.vmap(maze.potential_at)(worlds)[:, None]

    return jax.lax.map(row_of, _all_cells(maze))


def grade_map(
    maze: MazeRules, world: MazeWorld, q_values: Callable[[PyTree], Array], gamma: ArrayLike
) -> dict[str, Array]:
    """The measures that `docs/mazes.md` describes. A path ratio is NaN if no path reaches the goal."""
    q = q_table(maze, world, q_values).reshape(-1, len(MOVES))
    distances, moves = maze.distances_of(world).ravel(), _successors(maze, world)
    starts, start = distances > 0, world.position[0] * maze.shape[1] + world.position[1]
    steps = _path_lengths(jnp.take_along_axis(moves, q.argmax(axis=1)[:, None], axis=1)[:, 0], distances == 0)
    arrives = starts & (steps <= maze.max_steps)
    ratios = jnp.where(arrives, steps / distances, jnp.nan)
    exact = _optimal_value(distances[moves] + 1, gamma, maze.step_cost)
    reshaped = maze.wall_penalty + maze.closer_bonus + maze.farther_cost + maze.distance_cost > 0
    best, best_exact = (jnp.where(starts, table.max(axis=1), jnp.nan) for table in (q, exact))
    lower, upper = jnp.nanquantile(jnp.stack([best, best_exact]), jnp.array([0.25, 0.75]), axis=1)
    spread, exact_spread = upper - lower
    return {
        "success": arrives[start].astype(jnp.float32),
        "path_ratio": ratios[start],
        "success_all_starts": arrives.sum() / starts.sum(),
        "path_ratio_all_starts": jnp.nanmean(ratios),
        "q_correlation": _rank_correlation(best, distances, starts),
        "q_error": jnp.where(reshaped, jnp.nan, jnp.mean(jnp.abs(q - exact).mean(axis=1), where=starts)),
        "q_spread": spread / exact_spread,
        "shortest_path": distances[start].astype(jnp.float32),
    }


def _all_cells(maze: MazeRules) -> Array:
    return jnp.stack(list(jnp.indices(maze.shape, jnp.int32)), axis=-1)


def _successors(maze: MazeRules, world: MazeWorld) -> Array:
    def follow(cell: Array, action: Array) -> Array:
        row, column = maze.step(jax.random.key(0), maze.world_at(cell, world.walls), action)[0].position
        return row * maze.shape[1] + column

    return jax.vmap(jax.vmap(follow, (None, 0)), (0, None))(_all_cells(maze).reshape(-1, 2), jnp.arange(len(MOVES)))


def _path_lengths(leads_to: Array, is_goal: Array) -> Array:
    def double_stride(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        steps, end = carry
        return steps + steps[end], end[end]

    one_step = (~is_goal).astype(jnp.float32), jnp.where(is_goal, jnp.arange(len(leads_to)), leads_to)
    steps, end = jax.lax.fori_loop(0, len(leads_to).bit_length(), double_stride, one_step)
    return jnp.where(is_goal[end], steps, jnp.inf)


def _optimal_value(steps: Array, gamma: ArrayLike, step_cost: ArrayLike) -> Array:
    """The discounted return of reaching the goal in `steps` steps."""
    discount = gamma ** (steps - 1)
    costly_steps = jnp.where(gamma == 1, steps - 1, (1 - discount) / (1 - gamma))
    return GOAL_REWARD * discount - step_cost * costly_steps


def _rank_correlation(a: Array, b: Array, included: Array) -> Array:
    """Spearman's, with ties sharing a rank."""
    values = jnp.where(included[None], jnp.stack([a, b.astype(a.dtype)]), jnp.inf)

    def ranks_of(values: Array) -> Array:
        ordered = jnp.sort(values)
        return (jnp.searchsorted(ordered, values, "left") + jnp.searchsorted(ordered, values, "right")) / 2

    x, y = jnp.where(included[None], jax.vmap(ranks_of)(values) - included.sum() / 2, 0.0)
    return jnp.sum(x * y) / jnp.sqrt(jnp.sum(x * x) * jnp.sum(y * y))
