"""Kill training at random moments, resume it each time, and compare the bits with an unbroken run."""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxrl
from jaxrl.runner import workers

SMALL = {"agent.hidden": (16,), "batch_size": 16, "final_episodes": 10, "evaluations": 200, "eval_episodes": 2}
CASES = {
    "prioritized-dqn": ("maze", {"replay": jaxrl.PrioritizedReplay(5_000, n_step=3), "steps": 100_000}, None),
    "ou-ddpg": (
        "pendulum",
        {"agent.noise": jaxrl.OrnsteinUhlenbeck(), "replay.capacity": 5_000, "steps": 100_000},
        None,
    ),
    "maddpg": ("speaker-listener", {"replay.capacity": 5_000, "steps": 600_000}, None),
    "sweep": ("maze", {"steps": 100_000}, {"agent.gamma": [0.9, 0.99], "agent.learning_rate": [1e-3, 3e-3]}),
}


def train(case: str, out: Path) -> None:
    jax.config.update("jax_compilation_cache_dir", str(out.parent / "cache"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    workers.CHECKPOINT_SECONDS = 0.02  # so that some kills land in the middle of a write
    name, changes, sweep = CASES[case]
    jaxrl.train(jaxrl.preset(name, SMALL | changes), 2 if sweep else 6, sweep=sweep, out=out, tile=2, progress=False)


def start(case: str, out: Path) -> multiprocessing.Process:
    process = multiprocessing.get_context("spawn").Process(target=train, args=(case, out))
    process.start()
    return process


def saved_work(out: Path) -> dict[str, int]:
    return {entry.name: entry.inode() for part in out.glob("[ct]*s") for entry in os.scandir(part)}


def contents(out: Path) -> list[bytes]:
    runs = jaxrl.load(out).runs
    weights = [array for run in runs for which in ("last", "best") for array in run.weights(which).values()]
    return [
        np.asarray(each).tobytes() for each in [*(run.record.columns.to_table()[run.row] for run in runs), *weights]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--kills", type=int, default=20)
    args, chance = parser.parse_args(), random.Random(0)
    for case in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            unbroken, broken, kills = Path(folder, "unbroken"), Path(folder, "broken"), 0
            start(case, unbroken).join()
            for _ in range(args.kills):
                before, process = saved_work(broken), start(case, broken)
                while process.is_alive() and saved_work(broken) == before:  # wait until it is really training
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.15))
                kills += process.is_alive() and bool(jaxrl.load(broken).missing)
                process.kill()
                process.join()
            start(case, broken).join()
            same = contents(broken) == contents(unbroken) and not jaxrl.load(broken).missing
            print(
                f"{case}: killed {kills} times while unfinished; {'the same bits' if same else 'DIFFERENT'}", flush=True
            )


if __name__ == "__main__":
    main()
