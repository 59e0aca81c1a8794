"""What the agents that learn a value for each discrete action have in common."""

import abc
from typing import ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents.base import Agent, AgentState
from jaxrl.core import randomness
from jaxrl.core.component import MAX_COUNT, setting
from jaxrl.core.losses import linear_decay
from jaxrl.core.spaces import ActionKind
from jaxrl.core.types import PyTree


class EpsilonGreedy(Agent):
    """Takes the action of highest value, or while exploring a random one with probability ε."""

    action_kind: ClassVar[ActionKind | None] = "discrete"

    epsilon_start: float = setting(1.0, "chance of a random action at first", at_least=0, at_most=1)
    epsilon_end: float = setting(0.05, "chance of a random action after the decay", at_least=0, at_most=1)
    epsilon_decay_steps: int = setting(
        20_000, "environment steps over which ε falls linearly", at_least=1, at_most=MAX_COUNT, traced=True
    )

    @abc.abstractmethod
    def q_values(self, state: AgentState, obs: PyTree) -> Array:
        """The value of each action, on the last axis."""

    def act(self, state: AgentState, obs: PyTree) -> Array:
        return jnp.argmax(self.q_values(state, obs), axis=-1).astype(jnp.int32)

    def value(self, state: AgentState, obs: PyTree) -> Array:
        return self.q_values(state, obs).max(axis=-1)

    def explore(
        self, key: Array, state: AgentState, obs: PyTree, step: ArrayLike, noise: PyTree = None
    ) -> tuple[Array, PyTree]:
        greedy, choices = self.act(state, obs), state.action_space.n
        coin, pick = randomness.uniform(key, (2, *greedy.shape))
        random = jnp.minimum((pick * choices).astype(jnp.int32), choices - 1)
        return jnp.where(coin < self.schedules(step)["epsilon"], random, greedy), noise

    def schedules(self, step: ArrayLike) -> dict[str, Array]:
        return {"epsilon": linear_decay(self.epsilon_start, self.epsilon_end, self.epsilon_decay_steps, step)}
