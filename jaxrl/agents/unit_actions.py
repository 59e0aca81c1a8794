"""Actions as networks see them: one flat vector, each continuous part scaled to [−1, 1] and each choice one-hot."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core import randomness, spaces
from jaxrl.core.errors import JaxrlError
from jaxrl.core.simple_spaces import Box, is_float
from jaxrl.core.spaces import Simple, Space
from jaxrl.core.types import PyTree


def check_bounds(space: Space) -> None:
    """Refuse bounds that an actor cannot be scaled to."""
    for box in spaces.simple_spaces(space):
        if isinstance(box, Box):
            with np.errstate(over="ignore", invalid="ignore"):
                width = box.high - box.low
            bounds = f"{box.low.tolist()} to {box.high.tolist()}"
            if not is_float(box.dtype):
                raise JaxrlError(
                    f"an actor gives real numbers, which {box} does not hold; use Discrete or MultiDiscrete actions, "
                    "or a Box of floats that `step` rounds"
                )
            if not np.isfinite(width).all():
                raise JaxrlError(f"action bounds must be finite, not {bounds}; give the action space its real limits")
            if not (width > 0).all():
                raise JaxrlError(
                    f"each action's low bound must be below its high one, not {bounds}; swap or widen them"
                )


def encode(space: Space, action: PyTree) -> Array:
    """The unit form of an action in the environment's units."""

    def scale(part: Simple, value: ArrayLike) -> ArrayLike:
        return part.to_unit(jnp.asarray(value, jnp.float32)) if isinstance(part, Box) else value

    return spaces.flatten(space, spaces.map_space(scale, space, action))


def decode(space: Space, unit: Array) -> PyTree:
    """The action in the environment's units, within its bounds."""
    pieces = (piece for _, piece in split(space, unit))

    def next_part(part: Simple) -> Array:
        if not isinstance(part, Box):
            return part.from_options([jnp.argmax(next(pieces), axis=-1) for _ in part.counts])
        return part.from_unit(next(pieces).reshape(unit.shape[:-1] + part.shape))

    return spaces.map_space(next_part, space)


def greedy(space: Space, output: Array) -> Array:
    """tanh of an actor's continuous outputs, and the highest of each choice's logits."""
    return _squash(space, output, lambda _, logits: _highest(logits))


def sample(key: Array, space: Space, output: Array, temperature: ArrayLike) -> Array:
    """Like `greedy`, but each choice is drawn from the softmax of its logits (Jang et al. 2017).

    The result is exactly one-hot. Its gradient is that of the Gumbel-Softmax at `temperature`.
    """

    def choose(index: int, logits: Array) -> Array:
        noisy = logits + randomness.gumbel(randomness.fold_in(key, index), logits.shape)
        soft = jax.nn.softmax(noisy / temperature)
        return _highest(noisy) + (soft - jax.lax.stop_gradient(soft))

    return _squash(space, output, choose)


def is_continuous(space: Space) -> np.ndarray:
    """Which entries of a unit action are continuous."""
    return np.concatenate([np.full(spaces.size(part), isinstance(part, Box)) for part in spaces.simple_spaces(space)])


def _squash(space: Space, output: Array, choose: Callable[[int, Array], Array]) -> Array:
    parts = enumerate(split(space, output))
    return jnp.concatenate([jnp.tanh(x) if isinstance(part, Box) else choose(i, x) for i, (part, x) in parts], axis=-1)


def _highest(logits: Array) -> Array:
    return jax.nn.one_hot(jnp.argmax(logits, axis=-1), logits.shape[-1], dtype=logits.dtype)


def split(space: Space, unit: Array) -> list[tuple[Simple, Array]]:
    """A piece for each `Box` and for each choice."""
    parts = spaces.simple_spaces(space)
    sizes = [(part, size) for part in parts for size in ([spaces.size(part)] if isinstance(part, Box) else part.counts)]
    pieces = jnp.split(unit, np.cumsum([size for _, size in sizes])[:-1], axis=-1)
    return [(part, piece) for (part, _), piece in zip(sizes, pieces, strict=True)]
