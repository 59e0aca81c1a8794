"""Agents as pure functions of a state."""

from jaxrl.agents.base import Agent, AgentState
from jaxrl.agents.ddpg import DDPG
from jaxrl.agents.dqn import DQN
from jaxrl.agents.hybrid_ddpg import HybridDDPG
from jaxrl.agents.maddpg import MADDPG
from jaxrl.agents.noise import Gaussian, OrnsteinUhlenbeck
from jaxrl.agents.sac import SAC
from jaxrl.agents.tabular_q import TabularQ
from jaxrl.agents.td3 import TD3

__all__ = [
    "DDPG",
    "DQN",
    "MADDPG",
    "SAC",
    "TD3",
    "Agent",
    "AgentState",
    "Gaussian",
    "HybridDDPG",
    "OrnsteinUhlenbeck",
    "TabularQ",
]
