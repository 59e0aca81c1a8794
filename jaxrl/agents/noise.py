"""Exploration noise for continuous actions, in units of half of each dimension's range."""

import abc

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core import randomness
from jaxrl.core.component import MAX_COUNT, Component, setting
from jaxrl.core.losses import linear_decay


class Noise(Component, abc.ABC):
    """A random process whose scale falls linearly. Each dimension of each environment has its own."""

    sigma: float = setting(0.1, "scale of the noise at first, as a share of half the action range", at_least=0)
    final_share: float = setting(0.5, "share of that scale left after the decay", at_least=0, at_most=1)
    decay_steps: int = setting(
        20_000, "environment steps over which the scale falls linearly", at_least=1, at_most=MAX_COUNT, traced=True
    )

    def scale(self, step: ArrayLike) -> Array:
        return self.sigma * linear_decay(1.0, self.final_share, self.decay_steps, step)

    def init(self, shape: tuple[int, ...]) -> Array | None:
        """The state at the start of an episode."""
        return None

    @abc.abstractmethod
    def draw(
        self, key: Array, state: Array | None, shape: tuple[int, ...], step: ArrayLike
    ) -> tuple[Array, Array | None]:
        """The noise to add, and the next state."""


class Gaussian(Noise):
    """Independent normal noise at each step."""

    def draw(
        self, key: Array, state: Array | None, shape: tuple[int, ...], step: ArrayLike
    ) -> tuple[Array, Array | None]:
        return self.scale(step) * randomness.normal(key, shape), state


class OrnsteinUhlenbeck(Noise):
    """Noise that persists: x ← (1 − θ) x + σ N(0, 1), from 0 at the start of each episode."""

    sigma: float = setting(0.2, "scale of each step's kick at first, as a share of half the action range", at_least=0)
    theta: float = setting(0.15, "pull towards 0 at each step", at_least=0, at_most=1)

    def init(self, shape: tuple[int, ...]) -> Array:
        return jnp.zeros(shape, jnp.float32)

    def draw(
        self, key: Array, state: Array | None, shape: tuple[int, ...], step: ArrayLike
    ) -> tuple[Array, Array | None]:
        previous = self.init(shape) if state is None else state
        noise = (1 - self.theta) * previous + self.scale(step) * randomness.normal(key, shape)
        return noise, noise
