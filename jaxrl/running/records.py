"""What a finished tile leaves behind, in memory and on disk alike."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import jax
import numpy as np

from jaxrl.agents import AgentState
from jaxrl.core.types import PyTree
from jaxrl.errors import JaxrlError
from jaxrl.experiment import Experiment
from jaxrl.running.request import Arm

Which: TypeAlias = Literal["last", "best"]
Arrays: TypeAlias = dict[str, np.ndarray]


class Record(NamedTuple):
    """`table` has a row for each run. `weights(which)` gives named arrays with an axis over those runs."""

    table: np.ndarray
    weights: Callable[[Which], Arrays]


class Run(NamedTuple):
    """One row of a record."""

    arm: Arm
    record: Record
    row: int

    def column(self, name: str) -> np.ndarray:
        return self.record.table[name][self.row]

    def weights(self, which: Which) -> Arrays:
        return {name: array[self.row] for name, array in self.record.weights(which).items()}


def table_of(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """One structured array, which loads far faster than an array for each column."""
    table = np.empty(len(columns["seed"]), [(name, array.dtype, array.shape[1:]) for name, array in columns.items()])
    for name, array in columns.items():
        table[name] = array
    return table


def name_leaves(tree: PyTree) -> Arrays:
    """The arrays of a tree, by path."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def fill_leaves(template: PyTree, arrays: Mapping[str, np.ndarray]) -> PyTree:
    """A tree like `template` from named arrays, which must have just its names and shapes."""
    wanted = name_leaves(template)
    for name in dict.fromkeys([*wanted, *arrays]):
        needed, found = (source[name].shape if name in source else "absent" for source in (wanted, arrays))
        if needed != found:
            raise JaxrlError(
                f"the stored weights do not fit this agent and environment: {name} is {found}, not {needed}"
            )
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in wanted])


def state_template(experiment: Experiment) -> AgentState:
    """The shapes of the state that `act` needs: weights and spaces, without targets or an optimizer."""
    env = experiment.env
    state = jax.eval_shape(lambda: experiment.agent.init(jax.random.key(0), env.observation_space, env.action_space))
    return state._replace(target_params=None, optimizer_state=None)
