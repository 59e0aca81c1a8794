"""What environments draw their frames with."""

from typing import Any

import jax
import numpy as np
from PIL import Image, ImageColor, ImageDraw

from jaxrl.core import images, spaces
from jaxrl.core.errors import JaxrlError
from jaxrl.core.simple_spaces import Box
from jaxrl.core.spaces import Space
from jaxrl.core.types import PyTree

SIDE = 360  # pixels
RED, GREEN, BLUE, PALE_GREEN = "#d1495b", "#2a9d8f", "#30638e", "#81b29a"
COLOURS = [RED, GREEN, BLUE, "#edae49", "#8e5ea2", "#7f7f7f", "#e07a5f", "#3d405b", PALE_GREEN, "#000000"]


class Canvas:
    """A square picture of the plane from −reach to reach, with y upward."""

    def __init__(self, reach: float) -> None:
        self.image = Image.new("RGB", (SIDE, SIDE), "white")
        self._pen, self._scale = ImageDraw.Draw(self.image), SIDE / (2 * reach)

    def disc(self, centre: Any, radius: float, colour: str) -> None:
        self._pen.circle(self._pixel(centre), max(radius * self._scale, 2), fill=colour)

    def line(self, start: Any, end: Any, width: float, colour: str) -> None:
        self._pen.line([self._pixel(start), self._pixel(end)], fill=colour, width=max(1, round(width * self._scale)))

    def _pixel(self, point: Any) -> tuple[float, float]:
        return SIDE / 2 + self._scale * float(point[0]), SIDE / 2 - self._scale * float(point[1])


def grid(cells: np.ndarray, colours: list[str]) -> np.ndarray:
    """A pixel for each cell, whose number picks its colour."""
    palette = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
    return palette[cells % len(palette)]


def observed_image(space: Space, obs: PyTree) -> np.ndarray:
    """The first image in an observation: its colours if it has bytes, and else the top channel that is lit."""
    parts = zip(
        spaces.simple_spaces(space), images.layouts(space), jax.tree.leaves(spaces.as_value(space, obs)), strict=True
    )
    for part, layout, value in parts:
        if layout and isinstance(part, Box):
            image = np.asarray(layout.arrange(value, part))
            if layout.scale == 255:
                return image[..., -3:] if image.shape[-1] % 3 == 0 else image[..., -1:].repeat(3, axis=-1)
            top = image.shape[-1] - image[..., ::-1].argmax(axis=-1)
            return grid(np.where(image.any(axis=-1), top, 0), ["white", *COLOURS])
    raise JaxrlError("play needs an environment that has a draw_frame method or image observations")
