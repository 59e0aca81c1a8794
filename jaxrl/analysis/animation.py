"""An episode as an animated GIF."""

import functools
import math
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageColor, ImageDraw

from jaxrl.core import networks
from jaxrl.envs import Environment, Moving, Pendulum, Spread
from jaxrl.envs.maze.rules import Maze
from jaxrl.envs.particles import Particles
from jaxrl.errors import JaxrlError
from jaxrl.running import files
from jaxrl.running.records import Which
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, as_results

_SIDE, _CAPTION = 360, 24  # pixels
_MOST_FRAMES = 1_000
_RED, _GREEN, _BLUE, _PALE_GREEN = "#d1495b", "#2a9d8f", "#30638e", "#81b29a"
_COLOURS = [_RED, _GREEN, _BLUE, "#edae49", "#8e5ea2", "#7f7f7f", "#e07a5f", "#3d405b", _PALE_GREEN, "#000000"]


class _Canvas:
    """A square picture of the plane from −reach to reach, with y upward."""

    def __init__(self, reach: float) -> None:
        self.image = Image.new("RGB", (_SIDE, _SIDE), "white")
        self._pen, self._scale = ImageDraw.Draw(self.image), _SIDE / (2 * reach)

    def disc(self, centre: Any, radius: float, colour: str) -> None:
        self._pen.circle(self._pixel(centre), max(radius * self._scale, 2), fill=colour)

    def line(self, start: Any, end: Any, width: float, colour: str) -> None:
        self._pen.line([self._pixel(start), self._pixel(end)], fill=colour, width=max(1, round(width * self._scale)))

    def _pixel(self, point: Any) -> tuple[float, float]:
        return _SIDE / 2 + self._scale * float(point[0]), _SIDE / 2 - self._scale * float(point[1])


def play(results: Results | PathLike, path: PathLike, run: int = 0, which: Which = "last", episode: int = 0) -> float:
    """Save the first 1,000 steps of a greedy episode as a GIF, and return what they earned."""
    results = as_results(results)
    act, env = results.policy(run, which), results.runs[run].arm.experiment.env
    key, step = jax.random.key(episode), jax.jit(env.step)
    world, obs = jax.jit(env.reset)(key)
    frames: list[Image.Image] = []
    earned, done = 0.0, False
    while True:
        frame = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        frame.paste(_draw(env, *jax.device_get((world, obs))))
        ImageDraw.Draw(frame).text((6, _SIDE + 4), f"step {len(frames)}   return {earned:.2f}", "black", font_size=14)
        frames.append(frame.quantize(32))
        if done or len(frames) > _MOST_FRAMES:
            break
        world, outcome = step(jax.random.fold_in(key, len(frames)), world, act(obs))
        obs, earned, done = outcome.obs, earned + float(np.mean(outcome.reward)), bool(outcome.done)
    pace = int(np.clip(4_000 / len(frames), 50, 300))
    with files.replacing(Path(path)) as file:
        durations = [pace] * (len(frames) - 1) + [1_000]
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return earned


@functools.singledispatch
def _draw(env: Environment, world: Any, obs: Any) -> Image.Image:
    if not networks.is_image(env.observation_space):
        raise JaxrlError("play draws jaxrl's own environments and those with image observations, and this is neither")
    shown = np.where(obs.any(axis=-1), obs.shape[-1] - obs[..., ::-1].argmax(axis=-1), 0)  # the top channel that is lit
    return _grid(shown, ["white", *_COLOURS])


@_draw.register
def _(env: Maze, world: Any, obs: Any) -> Image.Image:
    cells = np.array(env.walls_of(world), np.uint8)
    cells[env.goal_cell], cells[tuple(world.position)] = 2, 3
    return _grid(cells, ["#f1f1f1", "#444444", _GREEN, _RED])


@_draw.register
def _(env: Pendulum, world: Any, obs: Any) -> Image.Image:
    canvas, tip = _Canvas(1.3), (-math.sin(world.angle), math.cos(world.angle))
    canvas.line((0, 0), tip, 0.1, _RED)
    canvas.disc(tip, 0.05, _RED)
    canvas.disc((0, 0), 0.07, "black")
    return canvas.image


@_draw.register
def _(env: Particles, world: Any, obs: Any) -> Image.Image:
    canvas, spread = _Canvas(1.5), isinstance(env, Spread)
    for position in world.position:  # the listener wears its goal's colour
        canvas.disc(position, getattr(env, "radius", 0.1), _BLUE if spread else _COLOURS[int(world.goal)])
    for index, landmark in enumerate(world.landmarks):
        canvas.disc(landmark, 0.055, "white")
        canvas.disc(landmark, 0.045, "black" if spread else _COLOURS[index])
    return canvas.image


@_draw.register
def _(env: Moving, world: Any, obs: Any) -> Image.Image:
    canvas = _Canvas(1.0)
    canvas.disc(world.target, env.target_radius, _PALE_GREEN)
    nose = world.position + 0.09 * np.array([math.cos(world.heading), math.sin(world.heading)])
    canvas.line(world.position, nose, 0.015, "black")
    canvas.disc(world.position, 0.035, _RED)
    return canvas.image


def _grid(cells: np.ndarray, colours: list[str]) -> Image.Image:
    palette = np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)
    size = tuple(max(1, _SIDE * side // max(cells.shape)) for side in cells.shape[::-1])
    return Image.fromarray(palette[cells % len(palette)]).resize((size[0], size[1]), Image.Resampling.NEAREST)
