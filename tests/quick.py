"""One tiny experiment that most host-side tests share, so that its programs compile once in each process."""

import contextlib
import functools

import numpy as np
import pytest

import jaxrl
from jaxrl.config import spelling
from jaxrl.runner import workers
from jaxrl.runner.tile_run import TileRun
from jaxrl.store.arms import Arm, labelled
from jaxrl.store.identity import code_of
from jaxrl.store.records import Columns, Record, Run

MAZE = jaxrl.Experiment(
    jaxrl.envs.GridWorld(size=3, max_steps=30),
    jaxrl.DQN(gamma=0.9, hidden=(16,), learning_rate=0.01, target_period=20, epsilon_decay_steps=400),
    steps=1200,
    replay=jaxrl.Replay(500),
    batch_size=16,
    warmup_steps=100,
    evaluations=12,
    eval_episodes=1,
)
MAZE_FLAGS = [*spelling.as_flags(MAZE), "--tile", "2"]

train = functools.partial(jaxrl.train, tile=2)


def bits(results):
    """Everything that each run recorded, except its arm's number, as bytes."""
    found = []
    for run in results.runs:
        row = run.record.columns.to_table()[run.row]
        arrays = {name: row[name] for name in row.dtype.names if name != "arm"}
        arrays |= {f"{which}/{name}": each for which in ("last", "best") for name, each in run.weights(which).items()}
        found.append({name: np.asarray(array).tobytes() for name, array in arrays.items()})
    return found


def made_up(returns, name=None, seeds=None, experiment=MAZE, grades=None, every=100, **curves):
    """Results with the given [run, evaluation] curves, for testing what reads them. A last NaN marks a diverged run."""
    returns = np.asarray(returns, float).reshape(len(returns), -1)
    runs, evaluations = returns.shape
    columns = Columns(
        arm=np.zeros(runs, int),
        seed=np.arange(runs) if seeds is None else np.asarray(seeds),
        tile_width=np.full(runs, 2),
        diverged=np.isnan(returns[:, -1]),
        steps=np.tile(every * np.arange(1, evaluations + 1), (runs, 1)),
        best_return=returns[:, -1],
        best_step=np.zeros(runs, int),
        curves={"returns": returns} | {name: np.broadcast_to(each, returns.shape) for name, each in curves.items()},
        grades={name: np.full(runs, grade) for name, grade in (grades or {}).items()},
        tallies={},
    )
    (arm,) = labelled([Arm.of(experiment, {"arm": name} if name else {}, code_of(experiment))])
    record = Record(columns, lambda which: {})
    return jaxrl.Results([Run(arm, record, row) for row in range(runs)])


def joined(*arms):
    return jaxrl.Results([run for arm in arms for run in arm.runs])


def seeds_trained(experiment, seeds, **options):
    trained = []
    train(experiment, seeds, callback=lambda tile: trained.extend(tile.seeds.tolist()), **options)
    return sorted(trained)


@contextlib.contextmanager
def breaking_off(at_chunk=None):
    """Save after every chunk, and interrupt before number `at_chunk`. Gives the step at which each chunk began."""
    train_chunk, starts = TileRun.train_chunk, []

    def counted(run):
        starts.append(run.step)
        if len(starts) == at_chunk:
            raise KeyboardInterrupt
        train_chunk(run)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TileRun, "train_chunk", counted)
        if at_chunk:
            patch.setattr(workers, "CHECKPOINT_SECONDS", 0)
            patch.setattr(workers, "_CHECKPOINT_SHARE", 1e9)
        yield starts


def interrupted(at_chunk, *arguments, **options):
    with contextlib.suppress(KeyboardInterrupt), breaking_off(at_chunk):
        train(*arguments, workers=1, **options)
