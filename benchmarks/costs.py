"""What features cost: each against its plain counterpart, through `jaxrl.train`, as medians of alternating runs."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable

import numpy as np

import jaxrl
from jaxrl.runner import workers

MAZE = jaxrl.preset("maze", {"steps": 10_000})
BARE = MAZE.replace(evaluations=1)


def rate(experiment: jaxrl.Experiment, seeds: int = 32, save: bool = False, **options) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        results = jaxrl.train(experiment, seeds, out=folder if save else None, progress=False, **options)
        return results.steps[:, -1].sum() / (time.perf_counter() - began)


def with_checkpoints_every(seconds: float) -> float:
    """Tiles that last long enough to be saved on the way."""
    usual, workers.CHECKPOINT_SECONDS = workers.CHECKPOINT_SECONDS, seconds
    try:
        return rate(MAZE.replace(steps=300_000), 16, save=True)
    finally:
        workers.CHECKPOINT_SECONDS = usual


def cases() -> dict[str, tuple[Callable[[], float], Callable[[], float]]]:
    extras = {"agent.double": True, "agent.dueling": True, "replay": jaxrl.PrioritizedReplay(20_000, n_step=3)}
    random_maps = jaxrl.preset("random-maze", {"steps": 20_000, "evaluations": 1, "final_episodes": 1})
    one_map = random_maps.replace(env=random_maps.env.with_obstacles([(1, 1), (1, 3), (2, 1), (3, 3), (4, 1)]))
    short = BARE.replace(steps=2_000)
    grid = {"agent.learning_rate": np.geomspace(1e-4, 1e-2, 5), "agent.gamma": [0.8, 0.9, 0.95, 0.99]}
    return {
        "prioritized": (lambda: rate(BARE.override(extras)), lambda: rate(BARE)),
        "random-maps": (lambda: rate(random_maps), lambda: rate(one_map)),
        "sweep": (lambda: rate(short, 16, sweep=grid), lambda: rate(short, 320)),
        "large-replay": (
            lambda: rate(BARE.override({"steps": 1_000_000, "train_every": 50, "replay.capacity": 1_000_000}), 16),
            lambda: rate(BARE.override({"steps": 1_000_000, "train_every": 50, "replay.capacity": 1_000}), 16),
        ),
        "defaults": (lambda: rate(MAZE.replace(steps=40_000), save=True), lambda: rate(BARE.replace(steps=40_000))),
        "checkpoints": (
            lambda: with_checkpoints_every(workers.CHECKPOINT_SECONDS),
            lambda: with_checkpoints_every(1e9),
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(cases()))
    parser.add_argument("--rounds", type=int, default=3, help="after one that compiles")
    args = parser.parse_args()
    for name in args.names:
        rounds = [[measure() for measure in cases()[name]] for _ in range(1 + args.rounds)][1:]
        featured, plain = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {featured:,.0f} steps/s against {plain:,.0f}, {featured / plain:.1%}", flush=True)


if __name__ == "__main__":
    main()
