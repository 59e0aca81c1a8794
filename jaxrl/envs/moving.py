"""A task with hybrid actions, with the rules of Moving in gym-hybrid."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL.Image import Image

from jaxrl.core import randomness
from jaxrl.core.component import setting
from jaxrl.core.simple_spaces import Box, Discrete
from jaxrl.core.spaces import Space
from jaxrl.core.types import HybridAction, Outcome
from jaxrl.envs import canvas
from jaxrl.envs.base import Environment

ACCELERATE, TURN, BRAKE = range(3)


class MovingWorld(NamedTuple):
    position: Array
    speed: Array
    heading: Array
    target: Array
    time: Array


class Moving(Environment):
    """Drive to a target in a square and stop in it.

    The choice is to accelerate by half the first parameter, to turn by the second times a right angle, or to brake.
    """

    target_radius: float = setting(0.1, "of the target", above=0, at_most=1)
    step_cost: float = setting(0.001, "cost of each step", at_least=0)
    max_steps: int = setting(200, "steps after which the next one fails", at_least=1, at_most=1_000_000)

    @property
    def observation_space(self) -> Box:
        return Box(-np.inf, np.inf, (10,))

    @property
    def action_space(self) -> Space:
        return HybridAction(Discrete(3), Box([0, -1], [1, 1]))

    def reset(self, key: Array) -> tuple[MovingWorld, Array]:
        draws = randomness.uniform(key, (5,), -1.0, 1.0)
        target = draws[2:4] * (1 - self.target_radius)
        world = MovingWorld(draws[:2], jnp.zeros((), jnp.float32), draws[4] * jnp.pi, target, jnp.zeros((), jnp.int32))
        return world, self.observe(world)

    def step(self, key: Array, world: MovingWorld, action: HybridAction) -> tuple[MovingWorld, Outcome]:
        choice, parameters = action
        thrust, turn = jnp.clip(jnp.asarray(parameters, jnp.float32), *map(jnp.float32, ([0, -1], [1, 1])))
        change = jnp.where(choice == ACCELERATE, 0.5 * thrust, jnp.where(choice == BRAKE, -0.1, 0.0))
        speed = jnp.maximum(world.speed + change, 0)
        heading = world.heading + jnp.where(choice == TURN, turn * jnp.pi / 2, 0.0)
        position = world.position + 0.005 * speed * jnp.stack([jnp.cos(heading), jnp.sin(heading)])
        moved = MovingWorld(position, speed, heading, world.target, world.time + 1)

        parked = (_distance(moved) < self.target_radius) & (speed == 0)
        # Running out of time is a true ending here: it is penalized, and the agent sees the clock.
        failed = ~parked & ((jnp.abs(position) > 1).any() | (moved.time > self.max_steps))
        reward = jnp.where(failed, -1.0, _distance(world) - _distance(moved) - self.step_cost + parked)
        return moved, Outcome(self.observe(moved), reward, parked | failed, jnp.zeros((), bool))

    def observe(self, world: MovingWorld) -> Array:
        """x, y, speed, the heading's cosine and sine, the target, its distance, whether inside it, and the time."""
        motion = [*world.position, world.speed, jnp.cos(world.heading), jnp.sin(world.heading)]
        task = [*world.target, _distance(world), _distance(world) < self.target_radius, world.time / self.max_steps]
        return jnp.array(motion + task, jnp.float32)

    def draw_frame(self, world: MovingWorld, obs: Array) -> Image:
        picture = canvas.Canvas(1.0)
        picture.disc(world.target, self.target_radius, canvas.PALE_GREEN)
        nose = world.position + 0.09 * np.array([np.cos(world.heading), np.sin(world.heading)])
        picture.line(world.position, nose, 0.015, "black")
        picture.disc(world.position, 0.035, canvas.RED)
        return picture.image


def _distance(world: MovingWorld) -> Array:
    return jnp.linalg.norm(world.position - world.target)
