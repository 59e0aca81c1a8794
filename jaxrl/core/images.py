"""Which observations are images, and how they are laid out."""

from typing import Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array

from jaxrl.core import spaces
from jaxrl.core.simple_spaces import Box
from jaxrl.core.spaces import Space

Encoder: TypeAlias = Literal["auto", "simple"]

_SMALL_AREA = 40 * 40  # in pixels; past this a 3×3 convolution gives too many features
_FINAL_AREA = 12 * 12


class Layout(NamedTuple):
    """How to read one image."""

    rows_axis: int  # followed by that of the columns; every other axis counts as channels
    scale: float
    strides: tuple[int, ...]  # of each convolution

    def arrange(self, image: Array, space: Box) -> Array:
        """As height, width and channels, after any batch axes."""
        first = image.ndim - len(space.shape)
        image = jnp.moveaxis(image, (first + self.rows_axis, first + self.rows_axis + 1), (first, first + 1))
        return image.reshape(*image.shape[: first + 2], -1)


def layouts(space: Space, encoder: Encoder = "auto") -> list[Layout | None]:
    """For each simple space within `space`, its layout if it is an image."""
    if encoder == "auto":
        return list(map(_layout, spaces.simple_spaces(space)))
    if isinstance(space, Box) and len(space.shape) == 3 and min(space.shape[:2]) >= 3:
        return [Layout(0, _byte_scale(space), (1,))]
    return [None] * len(spaces.simple_spaces(space))


def _layout(space: Space) -> Layout | None:
    if not isinstance(space, Box) or not 2 <= len(space.shape) <= 4:
        return None
    scale = 255.0 if space.low.min() == 0 and space.high.max() == 255 else _byte_scale(space)
    if len(space.shape) == 2 and scale != 255:  # a table of numbers
        return None
    frame = space.shape[-3:]  # a fourth axis stacks frames
    channels_first = len(frame) == 3 and frame[0] < min(frame[1:]) and (frame[0] <= 4 or frame[1] == frame[2])
    rows_axis = len(space.shape) - len(frame) + channels_first
    height, width = space.shape[rows_axis : rows_axis + 2]
    return Layout(rows_axis, scale, _strides(height, width)) if min(height, width) >= 3 else None


def _byte_scale(space: Box) -> float:
    return min(float(space.high.max()), 255.0) if space.dtype == jnp.uint8 else 1.0


def _strides(height: int, width: int) -> tuple[int, ...]:
    if height * width <= _SMALL_AREA or min(height, width) < 8:
        return (1,)
    strides: list[int] = []
    while height * width > _FINAL_AREA and min(height, width) >= 4:
        strides.append(2 if strides else 4)
        height, width = (-(-side // strides[-1]) - 1 for side in (height, width))
    return tuple(strides)
