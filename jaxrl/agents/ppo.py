"""Proximal policy optimization (Schulman et al. 2017)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import unit_actions
from jaxrl.agents.base import AgentState
from jaxrl.agents.policies import Policy
from jaxrl.agents.rollouts import Minibatch, RolloutAgent
from jaxrl.core import masks, randomness, spaces
from jaxrl.core.component import setting
from jaxrl.core.errors import JaxrlError
from jaxrl.core.layers import Activation
from jaxrl.core.losses import lambda_returns
from jaxrl.core.networks import Model, Network
from jaxrl.core.spaces import ActionKind, Space
from jaxrl.core.types import PyTree, Transition, UpdateInfo

_FIRST_OUTPUT_SCALE = 0.01  # so that the first policy is the same in every state (Andrychowicz et al. 2021)
_RETURN_MEMORY = 10  # rollouts


class PPO(RolloutAgent):
    """A stochastic actor that climbs a clipped ratio times the advantage, and a critic of its own beside it."""

    action_kind: ClassVar[ActionKind | None] = "discrete"
    other_action_kinds: ClassVar[tuple[ActionKind, ...]] = ("multi-discrete", "continuous", "hybrid")

    learning_rate: float = setting(3e-4, "the optimizer's rate", at_least=0)
    activation: Activation = setting("tanh", "relu, tanh, elu, gelu or swish", kw_only=True)
    max_gradient_norm: float | None = setting(0.5, "clip the gradient of each network to this norm", above=0)
    gae_lambda: float = setting(0.95, "λ of the advantage estimate", at_least=0, at_most=1)
    clip: float = setting(0.2, "how far from 1 the ratio of probabilities still earns", above=0)
    entropy_bonus: float = setting(0.01, "weight of the policy's entropy", at_least=0)
    deviation: float = setting(0.5, "of continuous actions at first, as a share of half their range", above=0)
    normalize_advantages: bool = setting(True, "standardize the advantages of each rollout")
    normalize_returns: bool = setting(True, "let the critic learn returns standardized by their running statistics")
    actor_network: Network | None = setting(None, "a Flax module from observations to logits and means")
    critic_network: Network | None = setting(None, "a Flax module from observations to one value")

    def check(self) -> None:
        self.refuse_unused_activation(self.actor_network, self.critic_network)

    def check_spaces(self, observation_space: Space, action_space: Space) -> None:
        super().check_spaces(observation_space, action_space)
        unit_actions.check_bounds(action_space)
        if not unit_actions.is_continuous(action_space).any() and _is_changed(self.deviation, type(self).deviation):
            raise JaxrlError(f"agent.deviation applies to continuous actions, and the action space is {action_space}")

    def init(self, key: Array, observation_space: Space, action_space: Space) -> AgentState:
        state = AgentState(None, None, None, *self.accept_spaces(observation_space, action_space))
        models, keys = self._models(state), randomness.split(key)
        actor = models["actor"].init(keys[0], spaces.size(state.action_space))
        critic = models["critic"].init(keys[1], 1)
        if self.actor_network is None:
            last = f"layer_{len(self.hidden)}"
            actor["params"][last] = jax.tree.map(lambda x: _FIRST_OUTPUT_SCALE * x, actor["params"][last])
        if dimensions := int(unit_actions.is_continuous(state.action_space).sum()):
            actor["params"]["log_deviation"] = jnp.full(dimensions, jnp.log(self.deviation), jnp.float32)
        params = {"actor": actor, "critic": critic}
        optimizers = {name: self.init_optimizer(models[name], params[name]) for name in params}
        if self.normalize_returns:
            params["returns"] = {"mean": jnp.float32(0), "variance": jnp.float32(1), "rollouts": jnp.float32(0)}
        return state._replace(params=params, optimizer_state=optimizers)

    def policy(self, state: AgentState, obs: PyTree) -> Policy:
        """The distribution of actions, with `sample(key)`, `mode()`, `log_probability(action)` and `entropy()`."""
        actor = state.params["actor"]
        return _policy(state, actor, obs, self._models(state)["actor"].apply(actor, obs))

    def act(self, state: AgentState, obs: PyTree) -> PyTree:
        return self.policy(state, obs).mode()

    def explore(
        self, key: Array, state: AgentState, obs: PyTree, step: ArrayLike, noise: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        return self.policy(state, obs).sample(key), noise

    def value(self, state: AgentState, obs: PyTree) -> Array:
        mean, deviation = _return_scale(state.params)
        return self._models(state)["critic"].apply(state.params["critic"], obs)[..., 0] * deviation + mean

    def update(
        self, key: Array, state: AgentState, batch: Transition, update_count: ArrayLike
    ) -> tuple[AgentState, UpdateInfo]:
        """Learn from a rollout that these weights gathered. `update_count` is the number of earlier rollouts."""
        steps = self.flattened(batch)
        value = self.value(state, steps.obs).reshape(batch.reward.shape)
        target = jax.lax.stop_gradient(self.td_target(state, batch, value))
        advantage = (target - value).ravel()
        if self.normalize_advantages:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        before = self.policy(state, steps.obs).log_probability(steps.action)
        params = dict(state.params)
        if self.normalize_returns:
            params["returns"] = _with_returns(params["returns"], target)
        mean, deviation = _return_scale(params)
        rows = Minibatch(steps.obs, steps.action, (target.ravel() - mean) / deviation, advantage, before)
        state, metrics = self._improve(key, state._replace(params=params), rows, update_count)
        explained = 1 - jnp.var(target - value) / jnp.maximum(jnp.var(target), 1e-30)
        return state, UpdateInfo(target - value, metrics | {"explained_variance": explained, "q": value.mean()})

    def td_target(self, state: AgentState, rollout: Transition, value: Array) -> Array:
        """What the critic regresses on: each step's `value` plus its generalized advantage estimate."""
        next_value = masks.future_value(state.action_space, rollout.next_obs, self.value(state, rollout.next_obs))
        return lambda_returns(rollout, next_value, self.gamma, self.gae_lambda)

    def policy_loss(self, ratio: Array, advantage: Array) -> Array:
        """Minus the clipped objective. `ratio` is each action's probability now, over that when it was taken."""
        return -jnp.mean(jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * advantage))

    def _improve(
        self, key: Array, state: AgentState, rows: Minibatch, update_count: ArrayLike
    ) -> tuple[AgentState, dict[str, Array]]:
        def actor_loss(output: Array, variables: PyTree, batch: Any) -> tuple[Array, dict[str, Array]]:
            policy = _policy(state, variables, batch.obs, output)
            change = policy.log_probability(batch.action) - batch.log_probability
            ratio, entropy = jnp.exp(change), policy.entropy().mean()
            loss = self.policy_loss(ratio, batch.advantage)
            report = {
                "policy_loss": loss,
                "entropy": entropy,
                "approx_kl": jnp.mean(ratio - 1 - change),
                "clip_share": jnp.mean(jnp.abs(ratio - 1) > self.clip, dtype=jnp.float32),
            }
            return loss - self.entropy_bonus * entropy, report

        def critic_loss(output: Array, variables: PyTree, batch: Any) -> tuple[Array, dict[str, Array]]:
            loss = self.value_loss(output[..., 0], batch.target, batch)
            return loss, {"loss": loss}

        params, optimizers = dict(state.params), dict(state.optimizer_state)
        metrics: dict[str, Array] = {}
        models, losses = self._models(state), {"actor": actor_loss, "critic": critic_loss}
        for name, own_key in zip(losses, randomness.split(key), strict=True):
            model, loss = models[name], losses[name]
            learned = params[name], optimizers[name]
            params[name], optimizers[name], report = self.fit(own_key, model, loss, learned, rows, update_count)
            metrics |= report
        return state._replace(params=params, optimizer_state=optimizers), metrics

    def _models(self, state: AgentState) -> dict[str, Model]:
        actor = self.model(self.actor_network, state.observation_space, spaces.size(state.action_space))
        return {"actor": actor, "critic": self.model(self.critic_network, state.observation_space, 1)}


def _policy(state: AgentState, actor: PyTree, obs: PyTree, output: Array) -> Policy:
    return Policy(
        state.action_space, masks.on_logits(state.action_space, obs, output), actor["params"].get("log_deviation")
    )


def _return_scale(params: PyTree) -> tuple[ArrayLike, ArrayLike]:
    """The mean and the deviation by which the critic's output is standardized."""
    if "returns" not in params:
        return 0.0, 1.0
    mean, variance = params["returns"]["mean"], params["returns"]["variance"]
    return mean, jnp.sqrt(variance + (1e-3 * mean) ** 2 + 1e-20)


def _with_returns(statistics: dict[str, Array], returns: Array) -> dict[str, Array]:
    rollouts = jnp.minimum(statistics["rollouts"] + 1, _RETURN_MEMORY)
    rate, shift = 1 / rollouts, returns.mean() - statistics["mean"]
    variance = (1 - rate) * (statistics["variance"] + rate * shift**2) + rate * returns.var()
    return {"mean": statistics["mean"] + rate * shift, "variance": variance, "rollouts": rollouts}


def _is_changed(value: Any, default: float) -> bool:
    return not isinstance(value, jax.core.Tracer) and value != default
