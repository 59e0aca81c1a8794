"""Ready experiments, tuned to learn their tasks."""

import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from jaxrl.agents import DDPG, DQN, MADDPG, SAC, TD3, Gaussian, HybridDDPG, OrnsteinUhlenbeck
from jaxrl.config import maps
from jaxrl.core.errors import JaxrlError, unknown
from jaxrl.envs import GridWorld, Gymnax, Moving, Pendulum, RandomMaze, SpeakerListener, Spread
from jaxrl.replay import Replay
from jaxrl.training.experiment import Experiment, fitted_to_agent

PRESETS: dict[str, Callable[[], Experiment]] = {}

_dqn = functools.partial(DQN, target_period=200)  # the period that these presets were tuned with


def preset(
    name: str, changes: Mapping[str, Any] | None = None, *, maze: str | os.PathLike[str] | None = None
) -> Experiment:
    """A ready experiment, with `changes` by dotted path.

    `preset("maze", maze=FILE)` fits the experiment to a map, and prints what it derived. What `changes` sets is kept.
    """
    experiment, derived = make_preset(name, changes or {}, maze)
    if derived:
        print(derived, file=sys.stderr)
    return experiment


def make_preset(name: str, changes: Mapping[str, Any], maze: str | os.PathLike[str] | None) -> tuple[Experiment, str]:
    """The experiment, and a line on what was derived from the map if there is one."""
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    if maze is None:
        return fitted_to_agent(PRESETS[name](), changes).override(changes), ""
    if name != "maze":
        raise JaxrlError(f"a map goes with the preset 'maze', not with {name!r}")
    return maps.experiment_for(maze, changes)


def _register(make: Callable[[], Experiment]) -> Callable[[], Experiment]:
    PRESETS[make.__name__.strip("_").replace("_", "-")] = make
    return make


@_register
def _maze() -> Experiment:
    """DQN on the empty 5×5 maze by the classic recipe, or with --maze FILE, fitted to your own map."""
    return Experiment(GridWorld(), _dqn(gamma=0.9), 40_000, Replay(20_000), 32, warmup_steps=32, eval_episodes=1)


@_register
def _random_maze() -> Experiment:
    """Double DQN on 5×5 maps, scored on maps that it never saw."""
    agent = _dqn(gamma=0.9, final_rate_share=0.1, double=True, epsilon_decay_steps=40_000)
    return Experiment(RandomMaze(max_steps=50), agent, 200_000, train_every=2, eval_episodes=100, final_episodes=1_000)


@_register
def _random_maze_8() -> Experiment:
    """The same on 8×8 maps, with a curriculum and a penalty for walking into walls."""
    env = RandomMaze(size=8, view_radius=4, max_steps=40, starts="curriculum", curriculum_share=0.1, wall_penalty=0.1)
    agent = _dqn(gamma=0.93, hidden=(128, 64), learning_rate=3e-4, final_rate_share=0.02, double=True)
    agent = agent.replace(epsilon_decay_steps=100_000, epsilon_end=0.3)
    return _random_maze().replace(env=env, agent=agent, steps=500_000, replay=Replay(500_000, n_step=3), num_envs=4)


@_register
def _pendulum() -> Experiment:
    """DDPG swings a pendulum up."""
    agent = DDPG(critic_learning_rate=6e-3, final_rate_share=0.05)
    return Experiment(Pendulum(), agent, 20_000, Replay(n_step=3), final_episodes=2_000)


@_register
def _pendulum_td3() -> Experiment:
    """TD3 on the same task."""
    return _pendulum().replace(agent=TD3(tau=0.01, final_rate_share=0.05))


@_register
def _pendulum_sac() -> Experiment:
    """SAC on the same task."""
    return _pendulum().replace(agent=SAC(critic_learning_rate=6e-3, final_rate_share=0.05))


@_register
def _cartpole() -> Experiment:
    """Double DQN balances gymnax's CartPole-v1."""
    agent = _dqn(gamma=0.997, learning_rate=2e-3, double=True, epsilon_decay_steps=8_000, epsilon_end=0.2)
    env, replay = Gymnax("CartPole-v1"), Replay(n_step=10)
    return Experiment(env, agent, 50_000, replay, train_every=2, final_episodes=100, solved_return=475)


@_register
def _acrobot() -> Experiment:
    """Double DQN swings up gymnax's Acrobot-v1."""
    agent = _dqn(learning_rate=3e-3, final_rate_share=0.02, double=True, normalize_observations=True)
    agent = agent.replace(epsilon_decay_steps=10_000, epsilon_end=0.02)
    return Experiment(Gymnax("Acrobot-v1"), agent, 100_000, final_episodes=200, solved_return=-100)


@_register
def _mountain_car() -> Experiment:
    """Double DQN climbs gymnax's MountainCar-v0."""
    # Random moves never reach the goal. Slow targets keep unvisited states looking good for long enough to find it.
    agent = _dqn(gamma=0.995, learning_rate=2e-3, final_rate_share=0.02, tau=0.2, double=True)
    agent = agent.replace(epsilon_decay_steps=2_000, normalize_observations=True)
    env, replay = Gymnax("MountainCar-v0"), Replay(n_step=3)
    return Experiment(env, agent, 120_000, replay, final_episodes=200, solved_return=-110)


@_register
def _mountain_car_continuous() -> Experiment:
    """DDPG with Ornstein-Uhlenbeck noise climbs gymnax's MountainCarContinuous-v0."""
    agent = DDPG(gamma=0.999, hidden=(32, 32), actor_learning_rate=1e-4, critic_learning_rate=1e-3)
    agent = agent.replace(noise=OrnsteinUhlenbeck(sigma=0.5, decay_steps=300_000), normalize_observations=True)
    env, replay = Gymnax("MountainCarContinuous-v0"), Replay(300_000, n_step=5)
    return Experiment(env, agent, 300_000, replay, train_every=4, final_episodes=100, solved_return=90)


@_register
def _breakout() -> Experiment:
    """Double DQN with a small convolution plays MinAtar's Breakout."""
    agent = _dqn(hidden=(64,), learning_rate=5e-4, final_rate_share=0.1, double=True, epsilon_decay_steps=100_000)
    env, replay = Gymnax("Breakout-MinAtar"), Replay(n_step=3)
    return Experiment(env, agent, 400_000, replay, batch_size=32, num_envs=4, train_every=4, final_episodes=100)


@_register
def _spread() -> Experiment:
    """MADDPG: three agents cover three landmarks."""
    agent = MADDPG(gamma=0.85, tau=0.01, final_rate_share=0.1)
    experiment = Experiment(Spread(), agent, 800_000, Replay(300_000), batch_size=128, num_envs=16, train_every=16)
    return experiment.replace(eval_episodes=100, final_episodes=1_000)


@_register
def _speaker_listener() -> Experiment:
    """MADDPG: one agent learns to tell another where to go."""
    return _spread().replace(env=SpeakerListener())


@_register
def _moving() -> Experiment:
    """HybridDDPG chooses to accelerate, turn or brake, and by how much, to stop in a target."""
    agent = HybridDDPG(
        gamma=0.98, critic_learning_rate=1e-3, tau=0.02, final_rate_share=0.02, normalize_observations=True
    )
    agent = agent.replace(noise=Gaussian(sigma=0.5, final_share=0.3, decay_steps=200_000))
    experiment = Experiment(Moving(), agent, 1_000_000, Replay(500_000, n_step=6), num_envs=4, train_every=4)
    return experiment.replace(eval_episodes=50, final_episodes=1_000)
