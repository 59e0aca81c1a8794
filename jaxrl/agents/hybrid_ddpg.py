"""DDPG for actions that have a choice as well as continuous parameters."""

from typing import ClassVar

from jax import Array

from jaxrl.agents import unit_actions
from jaxrl.agents.base import AgentState
from jaxrl.agents.ddpg import DDPG
from jaxrl.core.component import setting
from jaxrl.core.spaces import ActionKind


class HybridDDPG(DDPG):
    """One actor with a Gumbel-Softmax head and a tanh head. It explores by sampling and acts on the argmax."""

    action_kind: ClassVar[ActionKind | None] = "hybrid"

    temperature: float = setting(1.0, "of the Gumbel-Softmax that carries a choice's gradient", above=0)
    output_penalty: float = setting(1e-3, "weight on the actor's squared outputs, against saturation", at_least=0)

    def training_unit(self, key: Array, state: AgentState, output: Array) -> Array:
        return unit_actions.sample(key, state.action_space, output, self.temperature)
