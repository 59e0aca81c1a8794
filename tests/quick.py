"""One tiny experiment that most host-side tests share, so that its programs compile once in each process."""

import functools

import numpy as np

import jaxrl
from jaxrl import config
from jaxrl.running.records import Record, Run, table_of
from jaxrl.running.request import Arm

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
MAZE_FLAGS = [*config.as_flags(MAZE), "--tile", "2"]

train = functools.partial(jaxrl.train, tile=2)


def bits(results):
    """Everything that each run recorded, except its arm's number, as bytes."""
    return [
        [np.asarray(run.column(name)).tobytes() for name in run.record.table.dtype.names if name != "arm"]
        + [array.tobytes() for which in ("last", "best") for array in run.weights(which).values()]
        for run in results.runs
    ]


def made_up(returns, name=None, seeds=None, experiment=MAZE, grades=None, **curves):
    """Results with the given [run, evaluation] curves, for testing what reads them. A last NaN marks a diverged run."""
    returns = np.asarray(returns, float).reshape(len(returns), -1)
    runs, evaluations = returns.shape
    columns = {
        "seed": np.arange(runs) if seeds is None else np.asarray(seeds),
        "diverged": np.isnan(returns[:, -1]),
        "steps": np.tile(100 * np.arange(1, evaluations + 1), (runs, 1)),
        "best_return": returns[:, -1],
        "tile_width": np.full(runs, 2),
        "curve/returns": returns,
    }
    columns |= {f"curve/{metric}": np.broadcast_to(values, returns.shape) for metric, values in curves.items()}
    columns |= {f"grade/{name}": np.full(runs, grade) for name, grade in (grades or {}).items()}
    arm, record = Arm.of(experiment, {"arm": name} if name else {}), Record(table_of(columns), lambda which: {})
    return jaxrl.Results([Run(arm, record, row) for row in range(runs)])


def joined(*arms):
    return jaxrl.Results([run for arm in arms for run in arm.runs])
