"""Proportional prioritized replay (Schaul et al. 2016)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.component import MAX_COUNT, setting
from jaxrl.core.losses import linear_decay
from jaxrl.core.spaces import Space
from jaxrl.core.types import Transition
from jaxrl.replay import sum_tree
from jaxrl.replay.uniform import Replay, ReplayState, Sample

_LARGEST_ERROR = 1e20  # keeps the tree's sums finite when a run diverges


class Priorities(NamedTuple):
    tree: list[Array]
    highest: Array  # so far; new rows get it, so that each is soon drawn


class PrioritizedReplay(Replay):
    """Draws a row in proportion to (|error| + floor)^α, and weighs it to undo that bias as β rises to 1."""

    alpha: float = setting(0.6, "how much errors matter; 0 is uniform", at_least=0, at_most=1)
    beta: float = setting(0.4, "share of the bias that the weights undo at first", at_least=0, at_most=1)
    beta_steps: int = setting(
        100_000, "environment steps over which β rises to 1", at_least=1, at_most=MAX_COUNT, traced=True
    )
    floor: float = setting(1e-3, "added to each error, so that every row can be drawn", at_least=1e-12)

    def init(self, observation_space: Space, action_space: Space, num_envs: int = 1) -> ReplayState:
        priorities = Priorities(sum_tree.init(self.capacity), jnp.ones((), jnp.float32))
        return super().init(observation_space, action_space, num_envs).replace(priorities=priorities)

    def add(self, state: ReplayState, transition: Transition) -> ReplayState:
        tree, highest = state.priorities
        tree = sum_tree.assign(tree, self._next_rows(state), jnp.full(state.num_envs, highest))
        return super().add(state, transition).replace(priorities=Priorities(tree, highest))

    def sample(self, key: Array, state: ReplayState, batch_size: int, gamma: ArrayLike | None = None) -> Sample:
        """Draw rows by priority. The weights are scaled so that the largest in the batch is 1."""
        rows, priorities = sum_tree.draw(key, state.priorities.tree, batch_size)
        weight = (priorities.min() / priorities) ** linear_decay(self.beta, 1.0, self.beta_steps, state.added)
        return Sample(self._batch_at(state, rows, gamma)._replace(weight=weight), rows)

    def update_priorities(self, state: ReplayState, rows: Array, td_error: Array) -> ReplayState:
        """Set the priorities of sampled rows from their errors, averaged over agents if there are several."""
        tree, highest = state.priorities
        error = jnp.abs(td_error).reshape(len(rows), -1).mean(axis=1)
        priorities = (jnp.fmin(error, _LARGEST_ERROR).astype(jnp.float32) + self.floor) ** self.alpha
        tree = sum_tree.assign(tree, rows, priorities)
        return state.replace(priorities=Priorities(tree, jnp.maximum(highest, priorities.max())))
