"""Q-learning with a table (Watkins and Dayan 1992)."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents.base import AgentState
from jaxrl.agents.epsilon_greedy import EpsilonGreedy
from jaxrl.core.component import setting
from jaxrl.core.errors import JaxrlError
from jaxrl.core.losses import bootstrap_target, td_loss
from jaxrl.core.spaces import Discrete, Space
from jaxrl.core.types import Batch, PyTree, UpdateInfo
from jaxrl.kernels.elementwise import pick


class TabularQ(EpsilonGreedy):
    """One value for each observation and action, starting at 0 and learned from replayed batches."""

    learning_rate: float = setting(0.1, "share of its error that a value moves by", at_least=0, at_most=1)

    def check_spaces(self, observation_space: Space, action_space: Space) -> None:
        super().check_spaces(observation_space, action_space)
        if not isinstance(observation_space, Discrete):
            raise JaxrlError(
                f"TabularQ needs discrete observations, but the observation space is {observation_space}; "
                "in a maze set env.observation to 'one-hot'"
            )

    def init(self, key: Array, observation_space: Space, action_space: Space) -> AgentState:
        observation_space, action_space = self.accept_spaces(observation_space, action_space)
        table = jnp.zeros((observation_space.n, action_space.n), jnp.float32)
        return AgentState({"table": table}, None, None, observation_space, action_space)

    def q_values(self, state: AgentState, obs: PyTree) -> Array:
        return jnp.asarray(state.params["table"])[obs]

    def update(
        self, key: Array, state: AgentState, batch: Batch, update_count: ArrayLike
    ) -> tuple[AgentState, UpdateInfo]:
        q = pick(self.q_values(state, batch.obs), batch.action)
        td_error = bootstrap_target(batch, self.q_values(state, batch.next_obs).max(axis=-1), self.gamma) - q
        # Rows for one entry share a step. Added up, they would overshoot.
        table, entries = state.params["table"], (batch.obs, batch.action)
        repeats = jnp.zeros_like(table).at[entries].add(1.0)[entries]
        table = table.at[entries].add(self.learning_rate * batch.weight * td_error / repeats)
        metrics = {"loss": td_loss(td_error, batch.weight), "q": q.mean()}
        return state._replace(params={"table": table}), UpdateInfo(td_error, metrics)
