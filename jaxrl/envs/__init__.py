"""Environments as pure functions of a world."""

from jaxrl.envs.base import Environment
from jaxrl.envs.gymnax_adapter import Gymnax, to_gymnax
from jaxrl.envs.maze.gridworld import GridWorld
from jaxrl.envs.maze.random_maze import RandomMaze
from jaxrl.envs.moving import Moving
from jaxrl.envs.particles import SpeakerListener, Spread
from jaxrl.envs.pendulum import Pendulum

__all__ = [
    "Environment",
    "GridWorld",
    "Gymnax",
    "Moving",
    "Pendulum",
    "RandomMaze",
    "SpeakerListener",
    "Spread",
    "to_gymnax",
]
