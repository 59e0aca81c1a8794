"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import AgentState
from jaxrl.agents.ddpg import DDPG
from jaxrl.core import randomness
from jaxrl.core.component import setting
from jaxrl.core.types import PyTree


class TD3(DDPG):
    """DDPG with the lower of two critics in the target, a smoothed target action and a slower actor."""

    num_critics: ClassVar[int] = 2

    policy_delay: int = setting(2, "updates between actor steps", at_least=1, at_most=1_000_000)
    target_noise: float = setting(0.2, "noise on the target action, as a share of half the action range", at_least=0)
    target_noise_clip: float = setting(0.5, "bound of that noise", at_least=0)

    def target_unit(self, key: Array, state: AgentState, next_obs: PyTree) -> Array:
        unit = super().target_unit(key, state, next_obs)
        noise = self.target_noise * randomness.normal(key, unit.shape)
        return jnp.clip(unit + jnp.clip(noise, -self.target_noise_clip, self.target_noise_clip), -1, 1)
