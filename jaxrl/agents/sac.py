"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import unit_actions
from jaxrl.agents.actor_critic import ActorCritic
from jaxrl.agents.base import AgentState, initial_state
from jaxrl.core import randomness, spaces
from jaxrl.core.component import setting
from jaxrl.core.spaces import Space
from jaxrl.core.types import Batch, PyTree, UpdateInfo


class SAC(ActorCritic):
    """A tanh-squashed Gaussian actor that is rewarded for its entropy. The greedy action is tanh of the mean."""

    num_critics: ClassVar[int] = 2

    temperature: float = setting(1.0, "weight of the entropy at first", above=0)
    temperature_learning_rate: float = setting(1e-3, "the temperature's rate; 0 holds it still", at_least=0)
    target_entropy: float = setting(-1.0, "entropy to aim for in each dimension, with actions scaled to [−1, 1]")

    def actor_outputs(self, action_space: Space) -> int:
        return 2 * spaces.size(action_space)  # means, then log standard deviations

    def init(self, key: Array, observation_space: Space, action_space: Space) -> AgentState:
        state = super().init(key, observation_space, action_space)
        temperature = {"log": jnp.log(jnp.asarray(self.temperature, jnp.float32))}
        optimizer = self.optimizer(self.temperature_learning_rate).init(temperature)
        return initial_state(
            state.params | {"temperature": temperature},
            state.optimizer_state | {"temperature": optimizer},
            state.observation_space,
            state.action_space,
        )

    def act(self, state: AgentState, obs: PyTree) -> PyTree:
        mean, _ = jnp.split(self.actor_output(state, state.params, obs), 2, axis=-1)
        return unit_actions.decode(state.action_space, jnp.tanh(mean))

    def explore(
        self, key: Array, state: AgentState, obs: PyTree, step: ArrayLike, noise: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        unit, _ = squashed_sample(key, self.actor_output(state, state.params, obs))
        return unit_actions.decode(state.action_space, unit), noise

    def update(
        self, key: Array, state: AgentState, batch: Batch, update_count: ArrayLike
    ) -> tuple[AgentState, UpdateInfo]:
        state, info = super().update(key, state, batch, update_count)
        return state, info._replace(metrics=info.metrics | {"temperature": _temperature(state)})

    def next_value(self, key: Array, state: AgentState, next_obs: PyTree) -> Array:
        unit, log_density = squashed_sample(key, self.actor_output(state, state.params, next_obs))
        q = self.critic_values(state, state.target_params["critic"], next_obs, unit)
        return q - _temperature(state) * log_density

    def actor_loss(self, key: Array, state: AgentState, obs: PyTree, output: Array) -> tuple[Array, dict[str, Array]]:
        unit, log_density = squashed_sample(key, output)
        q = self.critic_values(state, state.params["critic"], obs, unit)
        return jnp.mean(_temperature(state) * log_density - q), {"entropy": -log_density.mean()}

    def after_actor_step(self, state: AgentState, report: dict[str, Array], update_count: ArrayLike) -> AgentState:
        excess = report["entropy"] - self.target_entropy * spaces.size(state.action_space)

        def loss_of(temperature: PyTree) -> tuple[Array, tuple[PyTree, None]]:
            return temperature["log"] * excess, ({}, None)

        return self.step_on("temperature", state, loss_of, self.temperature_learning_rate, update_count)[0]


def squashed_sample(key: Array, output: Array) -> tuple[Array, Array]:
    """A draw from tanh of the Gaussian that `output` describes, and its log density."""
    mean, log_deviation = jnp.split(output, 2, axis=-1)
    log_deviation = jnp.clip(log_deviation, -20, 2)
    normal = randomness.normal(key, mean.shape)
    raw = mean + jnp.exp(log_deviation) * normal
    log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 − tanh²), finite where tanh saturates
    log_density = -0.5 * (normal**2 + math.log(2 * math.pi)) - log_deviation - log_slope
    return jnp.tanh(raw), log_density.sum(axis=-1)


def _temperature(state: AgentState) -> Array:
    return jnp.exp(state.params["temperature"]["log"])
