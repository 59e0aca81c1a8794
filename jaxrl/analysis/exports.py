"""Results in forms that other programs read."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl.config.descriptions import fingerprint
from jaxrl.core import spaces
from jaxrl.core.errors import require
from jaxrl.core.types import PyTree
from jaxrl.kernels.switch import plain_kernels
from jaxrl.results.loading import as_results
from jaxrl.results.results import Results
from jaxrl.store import files
from jaxrl.store.arms import Arm
from jaxrl.store.files import PathLike
from jaxrl.store.records import Which

_OUR_LOG = ".jaxrl"


def export_policy(results: Results | PathLike, path: PathLike, run: int = 0, which: Which = "last") -> None:
    """Write one greedy policy, weights included, to a file that needs only JAX, on a CPU or an NVIDIA GPU.

    `jax.export.deserialize(bytearray(data)).call(obs)` takes one observation. Named tuples become plain ones.
    """
    require("flatbuffers", "export")
    results = as_results(results)
    state, policy = results.agent_state(run, which), results.policy(run, which)
    example = jax.eval_shape(lambda: _plain_tuples(spaces.zeros(state.observation_space)))
    with plain_kernels():
        exported = jax.export.export(jax.jit(lambda obs: _plain_tuples(policy(obs))), platforms=("cpu", "cuda"))(
            example
        )
    with files.replacing(Path(path)) as file:
        file.write(exported.serialize())


def export_csv(results: Results | PathLike, path: PathLike) -> None:
    """Write `results.to_frame()`. Names that a spreadsheet would take for formulas get a leading apostrophe."""
    results = as_results(results)
    frame = results.to_frame()
    for name in {name for settings in results.settings for name in settings}:
        frame[name] = frame["run"].map({row: _cell_of(run.arm, name) for row, run in enumerate(results.runs)})
    with files.replacing(Path(path)) as file:
        frame.rename(columns=_as_cell).to_csv(file, index=False, encoding="utf-8-sig")


def export_tensorboard(results: Results | PathLike, folder: PathLike) -> None:
    """Write a TensorBoard run for each run, in place of an earlier export's.

    As a `callback` of `train`, it logs each tile as it finishes.
    """
    tensorboard, results = require("tensorboardX", "tensorboard"), as_results(results)
    curves = {"return": results.returns} | results.metrics
    homes: dict[Arm, Path] = {}
    for row, run in enumerate(results.runs):
        if run.arm not in homes:
            homes[run.arm] = _log_folder(Path(folder), run.arm)
        home, suffix = homes[run.arm] / f"seed-{run.seed}", f".{run.arm.id}{_OUR_LOG}"
        with files.writing(Path(folder)):
            for earlier in home.glob(f"events.*{suffix}"):
                earlier.unlink()
            with tensorboard.SummaryWriter(str(home), filename_suffix=suffix) as writer:
                for name, values in curves.items():
                    for index in np.flatnonzero(np.isfinite(values[row])):
                        writer.add_scalar(name, values[row, index], results.steps[row, index])


def _log_folder(root: Path, arm: Arm) -> Path:
    """Named by the label, and also by the arm's id where another could have the same name."""
    name = re.sub(r"[^\w=,.+-]|^\.", "_", arm.label).encode()[:200].decode(errors="ignore")
    is_taken = any(not log.name.endswith(f".{arm.id}{_OUR_LOG}") for log in (root / name).glob("seed-*/events.*"))
    is_lossless = name == arm.label.replace(", ", ",_")
    return root / (name if is_lossless and not is_taken else f"{name}-{fingerprint([arm.label, arm.id])}".lstrip("-"))


def _cell_of(arm: Arm, name: str) -> Any:
    value = arm.settings.get(name)
    return value if value is None or isinstance(value, int | float) else _as_cell(arm.texts[name])


def _as_cell(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def _plain_tuples(value: PyTree) -> PyTree:
    if isinstance(value, dict):
        return {name: _plain_tuples(part) for name, part in value.items()}
    return tuple(map(_plain_tuples, value)) if isinstance(value, tuple) else value
