"""The records that environments, replays and agents pass to each other."""

from typing import Any, NamedTuple, TypeAlias

from jax import Array
from jax.typing import ArrayLike

PyTree: TypeAlias = Any


class HybridAction(NamedTuple):
    """A choice and its continuous parameters. A pair of `Discrete` and `Box` is the space of such actions."""

    discrete: Any
    continuous: Any


class Outcome(NamedTuple):
    """What an environment step gives. `obs` is the true next observation, also when the episode has ended.

    With several agents, `obs` is a tuple and `reward` has an entry for each.
    """

    obs: PyTree
    reward: Array
    terminated: Array
    truncated: Array

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class Transition(NamedTuple):
    """One step, as a replay stores it."""

    obs: PyTree
    action: PyTree
    reward: Array
    next_obs: PyTree
    terminated: Array
    truncated: Array


class Batch(NamedTuple):
    """Rows to learn from. `reward` is the discounted sum over `horizon` steps; `weight` scales each row's loss."""

    obs: PyTree
    action: PyTree
    reward: Array
    next_obs: PyTree
    terminated: Array
    horizon: ArrayLike = 1
    weight: ArrayLike = 1.0


class UpdateInfo(NamedTuple):
    """What an update reports: each row's target minus its prediction, and scalars such as `loss` and `q`."""

    td_error: Array
    metrics: dict[str, Array]
