"""Results in forms that other programs read."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl.core import spaces
from jaxrl.core.types import PyTree
from jaxrl.descriptions import brief, describe
from jaxrl.errors import require
from jaxrl.running import files
from jaxrl.running.records import Which
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, as_results


def export_policy(results: Results | PathLike, path: PathLike, run: int = 0, which: Which = "last") -> None:
    """Write one greedy policy, weights included, to a file that needs only JAX, on a CPU or an NVIDIA GPU.

    `jax.export.deserialize(bytearray(data)).call(obs)` takes one observation. A hybrid action is a plain pair.
    """
    require("flatbuffers", "export")
    results = as_results(results)
    state, policy = results.agent_state(run, which), results.policy(run, which)
    example = jax.eval_shape(lambda: spaces.zeros(state.observation_space))
    exported = jax.export.export(jax.jit(lambda obs: _plain_tuples(policy(obs))), platforms=("cpu", "cuda"))(example)
    with files.replacing(Path(path)) as file:
        file.write(exported.serialize())


def export_csv(results: Results | PathLike, path: PathLike) -> None:
    """Write `results.to_frame()`. Names that a spreadsheet would take for formulas get a leading apostrophe."""
    results = as_results(results)
    frame = results.to_frame()
    for name in {name for settings in results.settings for name in settings}:
        frame[name] = frame[name].map(_as_cell, na_action="ignore")
    with files.replacing(Path(path)) as file:
        frame.rename(columns=_as_cell).to_csv(file, index=False, encoding="utf-8-sig")


def export_tensorboard(results: Results | PathLike, folder: PathLike) -> None:
    """Write a TensorBoard run for each run. As a `callback` of `train`, it logs each tile as it finishes."""
    tensorboard, results = require("tensorboardX", "tensorboard"), as_results(results)
    curves = {"return": results.returns} | results.metrics
    for row, (run, seed) in enumerate(zip(results.runs, results.seeds, strict=True)):
        arm = re.sub(r"[^\w=,.+-]|^\.", "_", run.arm.label)
        with files.writing(Path(folder)), tensorboard.SummaryWriter(str(Path(folder, arm, f"seed-{seed}"))) as writer:
            for name, values in curves.items():
                for index in np.flatnonzero(np.isfinite(values[row])):
                    writer.add_scalar(name, values[row, index], results.steps[row, index])


def _as_cell(value: Any) -> Any:
    if isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else brief(describe(value))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def _plain_tuples(action: PyTree) -> PyTree:
    return tuple(map(_plain_tuples, action)) if isinstance(action, tuple) else action
