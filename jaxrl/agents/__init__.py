"""Agents as pure functions of a state. A line here gives an agent its name in run folders, files and the command."""

from jaxrl.agents.base import Agent as Agent
from jaxrl.agents.base import AgentState as AgentState
from jaxrl.agents.ddpg import DDPG as DDPG
from jaxrl.agents.dqn import DQN as DQN
from jaxrl.agents.hybrid_ddpg import HybridDDPG as HybridDDPG
from jaxrl.agents.maddpg import MADDPG as MADDPG
from jaxrl.agents.noise import Gaussian as Gaussian
from jaxrl.agents.noise import OrnsteinUhlenbeck as OrnsteinUhlenbeck
from jaxrl.agents.ppo import PPO as PPO
from jaxrl.agents.pqn import PQN as PQN
from jaxrl.agents.sac import SAC as SAC
from jaxrl.agents.tabular_q import TabularQ as TabularQ
from jaxrl.agents.td3 import TD3 as TD3
