"""Reinforcement learning in JAX that trains thousands of seeds at once.

Names load on first use, so importing jaxrl is instant and touches nothing global.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "jaxrl.agents": [
        *("Agent", "AgentState", "DQN", "TabularQ", "DDPG", "TD3", "SAC", "MADDPG", "HybridDDPG", "Gaussian", "OrnsteinUhlenbeck"),
    ],
    "jaxrl.core.component": ["setting"],
    "jaxrl.core.spaces": ["Box", "Discrete"],
    "jaxrl.core.types": ["Batch", "HybridAction", "Outcome", "Transition", "UpdateInfo"],
    "jaxrl.envs": ["Environment"],
    "jaxrl.errors": ["JaxrlError"],
    "jaxrl.experiment": ["Experiment"],
    "jaxrl.presets": ["preset"],
    "jaxrl.replay": ["PrioritizedReplay", "Replay"],
    "jaxrl.running.results": ["Results"],
    "jaxrl.running.train": ["load", "train"],
}
_MODULES = ["agents", "envs", "evaluation", "loop"]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = [*_HOME_OF, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"jaxrl.{name}")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'jaxrl' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOME_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
