"""Observation and action spaces. A compound space is a tuple or dict of these, shaped like its values."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, DTypeLike

from jaxrl.core import randomness
from jaxrl.core.errors import JaxrlError

Space: TypeAlias = Any
"""A `Discrete`, a `Box`, or a tuple or dict of spaces."""

ActionKind: TypeAlias = Literal["discrete", "continuous", "hybrid", "multi-agent"]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Discrete:
    """The integers 0 to n − 1. Networks see such an observation one-hot."""

    n: int

    def __post_init__(self) -> None:
        if self.n < 1:
            raise JaxrlError(f"a Discrete space needs at least one value, not {self.n}")
        vars(self)["n"] = int(self.n)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.int32)

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest value."""
        return np.array(0, np.int32), np.array(self.n - 1, np.int32)

    def sample(self, key: Array, batch_shape: tuple[int, ...] = ()) -> Array:
        """Uniformly random values."""
        return jax.random.randint(key, batch_shape, 0, self.n, self.dtype)


@jax.tree_util.register_static
class Box:
    """Arrays between `low` and `high`, which broadcast to `shape`."""

    def __init__(
        self, low: ArrayLike, high: ArrayLike, shape: tuple[int, ...] | None = None, dtype: DTypeLike = np.float32
    ) -> None:
        self.shape = np.broadcast_shapes(np.shape(low), np.shape(high)) if shape is None else tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self.low = np.broadcast_to(np.array(low, np.float32), self.shape)
        self.high = np.broadcast_to(np.array(high, np.float32), self.shape)
        self._identity = self.shape, self.dtype, self.low.tobytes(), self.high.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Box({self.low.min():g}, {self.high.max():g}, {self.shape}, {self.dtype})"

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low, self.high

    def sample(self, key: Array, batch_shape: tuple[int, ...] = ()) -> Array:
        unit = randomness.uniform(key, batch_shape + self.shape, -1.0, 1.0)
        return self.from_unit(unit).astype(self.dtype)

    def from_unit(self, unit: Array) -> Array:
        """Map [−1, 1] onto the bounds, clipping what lies outside."""
        low, high = self._bounds_like(unit)
        return jnp.clip((high + low) / 2 + unit * ((high - low) / 2), low, high)

    def to_unit(self, value: Array) -> Array:
        """Map the bounds onto [−1, 1]."""
        low, high = self._bounds_like(value)
        return (value - (high + low) / 2) * (2 / (high - low))

    def _bounds_like(self, value: Array) -> tuple[np.ndarray, np.ndarray]:
        shape = (1,) * (jnp.ndim(value) - len(self.shape)) + self.shape
        return self.low.reshape(shape), self.high.reshape(shape)


def is_simple(space: Space) -> bool:
    return isinstance(space, Box | Discrete)


def map_space(function: Callable[..., Any], space: Space, *values: Any) -> Any:
    """Apply `function` to each simple space within `space`, and to the matching part of each value."""
    return jax.tree.map(function, space, *values, is_leaf=is_simple)


def simple_spaces(space: Space) -> list[Box | Discrete]:
    return jax.tree.leaves(space, is_leaf=is_simple)


def as_space(space: Any) -> Space:
    """Our equivalent of a space, which may be Gymnasium's or gymnax's."""
    if is_simple(space):
        return space
    if hasattr(space, "n") and space.shape == () and getattr(space, "start", 0) == 0:
        return Discrete(int(space.n))
    if hasattr(space, "low"):
        return Box(space.low, space.high, space.shape, narrow(space.dtype))
    parts = getattr(space, "spaces", space)
    if isinstance(parts, dict):
        return {name: as_space(part) for name, part in parts.items()}
    if isinstance(parts, tuple | list):
        return getattr(parts, "_make", tuple)(map(as_space, parts))
    raise JaxrlError(f"{space!r} is not a supported space; use Box, Discrete, or a tuple or dict of them")


def narrow(dtype: DTypeLike) -> np.dtype:
    """The 32-bit type for a 64-bit one, and any other unchanged."""
    dtype = np.dtype(dtype)
    return np.dtype(f"{dtype.kind}4") if dtype.itemsize == 8 else dtype


def size(space: Space) -> int:
    """The length of a flattened value."""
    return sum(part.n if isinstance(part, Discrete) else math.prod(part.shape) for part in simple_spaces(space))


def action_kind(space: Space) -> ActionKind | None:
    """What kind of agent an action space calls for."""
    if is_simple(space):
        return "discrete" if isinstance(space, Discrete) else "continuous"
    if getattr(space, "_fields", None) == ("discrete", "continuous"):
        return "hybrid"
    return "multi-agent" if type(space) is tuple else None


def reward_shape(action_space: Space) -> tuple[int, ...]:
    return (len(action_space),) if action_kind(action_space) == "multi-agent" else ()


def zeros(space: Space, batch_shape: tuple[int, ...] = ()) -> Any:
    """A value of the right shapes and types."""
    return map_space(lambda part: jnp.zeros(batch_shape + part.shape, part.dtype), space)


def sample(key: Array, space: Space, batch_shape: tuple[int, ...] = ()) -> Any:
    """A uniformly random value."""
    keys = iter(randomness.split(key, len(simple_spaces(space))))
    return map_space(lambda part: part.sample(next(keys), batch_shape), space)


def batch_shape(space: Space, value: Any) -> tuple[int, ...]:
    """The leading axes of `value` that are not part of the space."""
    shapes: list[tuple[int, ...]] = []

    def collect(part: Box | Discrete, array: ArrayLike) -> None:
        shape = np.shape(array)
        leading = shape[: len(shape) - len(part.shape)]
        if leading + part.shape != shape:
            raise JaxrlError(f"a value of shape {shape} does not fit the space {part}")
        shapes.append(leading)

    map_space(collect, space, value)
    return shapes[0]


def flatten(space: Space, value: Any) -> Array:
    """`value` as float32 feature vectors, with each discrete part one-hot."""
    leading = batch_shape(space, value)

    def features(part: Box | Discrete, array: ArrayLike) -> Array:
        if isinstance(part, Discrete):
            return jax.nn.one_hot(jnp.asarray(array), part.n, dtype=jnp.float32)
        return jnp.asarray(array, jnp.float32).reshape(*leading, math.prod(part.shape))

    return jnp.concatenate(jax.tree.leaves(map_space(features, space, value)), axis=-1)
