"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import unit_actions
from jaxrl.agents.actor_critic import ActorCritic
from jaxrl.agents.base import AgentState
from jaxrl.agents.noise import Gaussian, Noise
from jaxrl.core import masks, randomness, spaces
from jaxrl.core.component import setting
from jaxrl.core.types import PyTree


class DDPG(ActorCritic):
    """A deterministic tanh actor, one critic, and a softly updated target of each."""

    noise: Noise = setting(Gaussian(), "the exploration noise: gaussian or ou")
    output_penalty: float = setting(0.0, "weight on the actor's squared outputs, against saturation", at_least=0)

    def act(self, state: AgentState, obs: PyTree) -> PyTree:
        return unit_actions.decode(state.action_space, self.greedy_unit(state, state.params, obs))

    def init_noise(self, state: AgentState, batch_shape: tuple[int, ...] = ()) -> PyTree:
        return self.noise.init((*batch_shape, spaces.size(state.action_space)))

    def explore(
        self, key: Array, state: AgentState, obs: PyTree, step: ArrayLike, noise: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        choice_key, noise_key = randomness.split(key)
        unit = self.training_unit(
            choice_key, state, self._masked(state, obs, self.actor_output(state, state.params, obs))
        )
        offset, noise = self.noise.draw(noise_key, noise, unit.shape, step)
        continuous = jnp.broadcast_to(unit_actions.is_continuous(state.action_space), unit.shape)
        return unit_actions.decode(state.action_space, jnp.where(continuous, unit + offset, unit)), noise

    def schedules(self, step: ArrayLike) -> dict[str, Array]:
        return {"noise": self.noise.scale(step)}

    def greedy_unit(self, state: AgentState, params: PyTree, obs: PyTree) -> Array:
        return unit_actions.greedy(state.action_space, self._masked(state, obs, self.actor_output(state, params, obs)))

    def training_unit(self, key: Array, state: AgentState, output: Array) -> Array:
        """The unit action that exploration starts from, and through which the actor's gradient passes."""
        return jnp.tanh(output)

    def target_unit(self, key: Array, state: AgentState, next_obs: PyTree) -> Array:
        """The next action that the target is valued at, scaled to [−1, 1]: the target actor's greedy one."""
        return self.greedy_unit(state, state.target_params, next_obs)

    def next_value(self, key: Array, state: AgentState, next_obs: PyTree) -> Array:
        unit = self.target_unit(key, state, next_obs)
        return self.critic_values(state, state.target_params["critic"], next_obs, unit)

    def actor_loss(self, key: Array, state: AgentState, obs: PyTree, output: Array) -> tuple[Array, dict[str, Array]]:
        first_critic = jax.tree.map(lambda stacked: stacked[:1], state.params["critic"])
        q = self.critic_values(
            state, first_critic, obs, self.training_unit(key, state, self._masked(state, obs, output))
        )
        return self.output_penalty * jnp.mean(output**2) - q.mean(), {}

    def _masked(self, state: AgentState, obs: PyTree, output: Array) -> Array:
        return masks.on_logits(state.action_space, self.actor_view(obs), output)
