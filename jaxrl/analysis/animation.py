"""An episode as an animated GIF."""

from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxrl.core.types import PyTree
from jaxrl.envs import Environment
from jaxrl.envs.canvas import SIDE
from jaxrl.results.loading import as_results
from jaxrl.results.results import Results
from jaxrl.store import files
from jaxrl.store.files import PathLike
from jaxrl.store.identity import code_of
from jaxrl.store.records import Which

_CAPTION = 24  # pixels
_MOST_FRAMES = 1_000


def play(results: Results | PathLike, path: PathLike, run: int = 0, which: Which = "last", episode: int = 0) -> float:
    """Save the first 1,000 steps of a greedy episode as a GIF, and return what they earned."""
    results = as_results(results)
    experiment = results.run(run).arm.experiment
    with code_of(experiment).traced():
        return _record(experiment.env, results.policy(run, which), Path(path), episode)


def _record(env: Environment, act: Callable[[PyTree], PyTree], path: Path, episode: int) -> float:
    key, step = jax.random.key(episode), jax.jit(env.step)
    world, obs = jax.jit(env.reset)(key)
    frames: list[Image.Image] = []
    earned, done = 0.0, False
    while True:
        frame = Image.new("RGB", (SIDE, SIDE + _CAPTION), "white")
        frame.paste(_fitted(env.draw_frame(*jax.device_get((world, obs)))))
        ImageDraw.Draw(frame).text((6, SIDE + 4), f"step {len(frames)}   return {earned:.2f}", "black", font_size=14)
        frames.append(frame.quantize(32))
        if done or len(frames) > _MOST_FRAMES:
            break
        world, outcome = step(jax.random.fold_in(key, len(frames)), world, act(obs))
        obs, earned, done = outcome.obs, earned + float(np.mean(outcome.reward)), bool(outcome.done)
    pace = int(np.clip(4_000 / len(frames), 50, 300))
    with files.replacing(path) as file:
        durations = [pace] * (len(frames) - 1) + [1_000]
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return earned


def _fitted(picture: Image.Image | np.ndarray) -> Image.Image:
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(np.asarray(picture, np.uint8))
    return ImageOps.contain(image, (SIDE, SIDE), Image.Resampling.NEAREST)
