"""Learn the maze in a text file, ask what went wrong if anything did, and draw the result."""

from pathlib import Path

import jaxrl

experiment = jaxrl.preset("maze", maze=Path(__file__).with_name("maze.txt"))
results = jaxrl.train(experiment, seeds=8, out="runs/maze-file")
print(results.summary())
print(jaxrl.diagnose(results))
jaxrl.plot_maze(results, "runs/maze-file/maze.png")
jaxrl.play(results, "runs/maze-file/episode.gif")
