"""Learning curves. Figures are made without pyplot, so that no global state or display is touched."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl.reporting import statistics

Curve: TypeAlias = tuple[str, np.ndarray, np.ndarray]
"""A label, the steps, and values as [run, evaluation]."""

_MOST_SEEDS = 40
_MOST_ARMS = 10


def curves_figure(curves: Sequence[Curve], metric: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    draw_curves(figure.add_subplot(), curves, metric)
    return figure


def draw_curves(axes: Axes, curves: Sequence[Curve], metric: str) -> None:
    """Each setting's IQM and its interval. One setting also shows single runs; of many, only the best are named."""
    named = curves
    if len(curves) > _MOST_ARMS:
        ordered = sorted(curves, key=lambda curve: -statistics.iqm(curve[2][:, -1]))
        named = ordered[:_MOST_ARMS]
        for _, steps, values in ordered[_MOST_ARMS:][:500]:
            axes.plot(steps, _finite(statistics.iqm(values)), color="0.8", linewidth=0.6)
    lines = []
    for _, steps, values in named:
        middle, low, high = _band(values, metric)
        lines += axes.plot(steps, middle, marker="o", markersize=2.5, zorder=3)
        axes.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.25, linewidth=0, zorder=2)
        if len(curves) == 1:
            axes.plot(steps, values[:_MOST_SEEDS].T, color="0.5", alpha=0.25, linewidth=0.6, zorder=1)
    if len(curves) > 1:
        legend = axes.legend(lines, [label for label, _, _ in named], fontsize="small")
        for text in legend.get_texts():
            text.set_parse_math(False)
    runs = sum(len(values) for _, _, values in curves)
    grey = "single runs" if len(curves) == 1 else "other settings" if named is not curves else ""
    axes.set_title(f"IQM and 95% interval, {runs:,} runs" + f"; grey: {grey}" * bool(grey), fontsize="medium")
    axes.set_xlabel("environment steps")
    axes.set_ylabel("greedy return" if metric == "returns" else metric.replace("_", " "), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def save(figure: Figure, path: str | os.PathLike[str] | BinaryIO) -> None:
    if isinstance(path, str | os.PathLike):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=130)


def _band(values: np.ndarray, metric: str) -> tuple[np.ndarray, ...]:
    if metric != "returns":  # there a NaN is a diverged run; elsewhere it is a gap, which the other runs fill
        known = np.isfinite(values)
        filler = np.nanmedian(np.where(known.any(axis=0), np.where(known, values, np.nan), 0.0), axis=0)
        values = np.where(known | ~known.any(axis=0), values, filler)
    low, high = statistics.interval(statistics.resampled_iqms(values), len(values))
    return _finite(statistics.iqm(values)), _finite(low), _finite(high)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)
