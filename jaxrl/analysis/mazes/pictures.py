"""The picture of any one run in a maze."""

from matplotlib.figure import Figure

from jaxrl.core.errors import JaxrlError
from jaxrl.envs.maze.base import Maze
from jaxrl.envs.maze.picture import maze_figure
from jaxrl.results import plots
from jaxrl.results.loading import as_results
from jaxrl.results.results import Results
from jaxrl.store.files import PathLike
from jaxrl.store.records import Which


def plot_maze(results: Results | PathLike, path: PathLike | None = None, run: int = 0, which: Which = "last") -> Figure:
    """One run's max Q with its policy and path, the exact values, and the cells it visited; below, all runs' curves.

    For random mazes the map is a held-out one.
    """
    results = as_results(results)
    chosen = results.run(run)
    arm = Results([each for each in results.runs if each.arm is chosen.arm])
    maze, agent = arm.experiment.env, arm.experiment.agent
    if not isinstance(maze, Maze) or not agent.values_each_action(maze.action_space):
        raise JaxrlError("maze pictures need a maze and an agent with q_values")
    return plots.saved(maze_figure(maze, arm, arm.seeds.tolist().index(chosen.seed), which), path)
