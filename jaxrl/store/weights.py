"""Pytrees as named arrays, and back."""

from collections.abc import Mapping

import jax
import numpy as np

from jaxrl.agents import AgentState
from jaxrl.core.errors import JaxrlError
from jaxrl.core.types import PyTree
from jaxrl.envs.base import spaces_of
from jaxrl.store.files import Arrays
from jaxrl.training.experiment import Experiment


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
    state = jax.eval_shape(lambda: experiment.agent.init(jax.random.key(0), *spaces_of(experiment.env)))
    return state._replace(target_params=None, optimizer_state=None)
