"""The learning half of the loop: what is kept of each step, and how an update is made from it."""

import dataclasses

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import AgentState
from jaxrl.core.component import unchecked
from jaxrl.core.randomness import Stream, stream_keys
from jaxrl.core.types import Transition
from jaxrl.replay import ReplayState
from jaxrl.training.experiment import Experiment


@dataclasses.dataclass(frozen=True)
class ReplayLearning:
    """Keeps the latest transitions, and learns from batches that are drawn from them."""

    experiment: Experiment

    @property
    def rows_at_once(self) -> int:
        """The transitions that pass through a network together."""
        return self.experiment.batch_size

    @property
    def rows_in_an_update(self) -> int:
        return self.experiment.batch_size

    def row_bytes(self, memory: ReplayState) -> int:
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(memory)) // memory.capacity

    def init(self) -> ReplayState:
        experiment, env = self.experiment, self.experiment.env
        replay = unchecked(experiment.replay, capacity=min(experiment.replay.capacity, experiment.total_steps))
        return replay.init(env.observation_space, env.action_space, experiment.num_envs)

    def at_step(self, memory: ReplayState, step: Array) -> ReplayState:
        """The clock gives the write position, which then stays unbatched under `vmap`."""
        return memory.replace(added=step)

    def store(self, memory: ReplayState, transition: Transition) -> ReplayState:
        return self.experiment.replay.add(memory, transition)

    def update(
        self, root: Array, state: AgentState, memory: ReplayState, count: ArrayLike
    ) -> tuple[AgentState, ReplayState, dict[str, Array]]:
        """Make update number `count`, and give its metrics."""
        experiment, replay = self.experiment, self.experiment.replay
        agent = experiment.agent.for_run_of(experiment.updates_after(experiment.total_steps))
        batch, rows = replay.sample(stream_keys(root, Stream.SAMPLE, count), memory, experiment.batch_size, agent.gamma)
        state, info = agent.update(stream_keys(root, Stream.UPDATE, count), state, batch, count)
        return state, replay.update_priorities(memory, rows, info.td_error), info.metrics


def learning_of(experiment: Experiment) -> ReplayLearning:
    """The learning half that suits the experiment's agent."""
    return ReplayLearning(experiment)
