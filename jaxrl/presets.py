"""Ready experiments, tuned to learn their tasks."""

import math
import os
from collections.abc import Callable
from typing import Any

from jaxrl.agents import DDPG, DQN, SAC, TD3
from jaxrl.envs import GridWorld, Pendulum, RandomMaze
from jaxrl.errors import JaxrlError, unknown
from jaxrl.experiment import Experiment
from jaxrl.replay import Replay

PRESETS: dict[str, Callable[[], Experiment]] = {}


def preset(name: str) -> Experiment:
    """A ready experiment by name."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return PRESETS[name]()


def _register(make: Callable[[], Experiment]) -> Callable[[], Experiment]:
    PRESETS[make.__name__.strip("_").replace("_", "-")] = make
    return make


@_register
def _maze() -> Experiment:
    """DQN on the empty 5×5 maze, by the classic recipe."""
    return Experiment(
        GridWorld(), DQN(gamma=0.9), 40_000, Replay(20_000), batch_size=32, warmup_steps=32, eval_episodes=1
    )


@_register
def _pendulum() -> Experiment:
    """DDPG swings a pendulum up."""
    agent = DDPG(gamma=0.98, hidden=(128,), actor_learning_rate=3e-4, critic_learning_rate=3e-3)
    return Experiment(Pendulum(), agent, 20_000, warmup_steps=1_000, final_episodes=2_000)
