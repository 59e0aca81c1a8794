"""Learning curves. Figures are made without pyplot, so that no global state or display is touched."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl.errors import JaxrlError
from jaxrl.reporting import statistics

Curve: TypeAlias = tuple[str, np.ndarray, np.ndarray]
"""A label, the steps, and values as [run, evaluation]."""

_MOST_SEEDS = 40
_MOST_ARMS = 10


def curves_figure(curves: Sequence[Curve], metric: str, axes: Axes | None = None) -> Figure:
    axes = axes or Figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    draw_curves(axes, curves, metric)
    return axes.figure.figure  # the whole figure, if the axes lie in a subfigure


def draw_curves(axes: Axes, curves: Sequence[Curve], metric: str) -> None:
    """Each setting's IQM and its interval. One setting also shows single runs; of many, only the best are named."""
    named = curves
    if len(curves) > _MOST_ARMS:
        ordered = sorted(curves, key=lambda curve: -statistics.iqm(curve[2][:, -1]))
        named = ordered[:_MOST_ARMS]
        for _, steps, values in ordered[_MOST_ARMS:][:500]:
            axes.plot(steps, finite(statistics.iqm(values)), color="0.8", linewidth=0.6)
    lines = []
    for _, steps, values in named:
        middle, low, high = _band(values, metric)
        lines += axes.plot(steps, middle, marker="o", markersize=2.5, zorder=3)
        axes.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.25, linewidth=0, zorder=2)
        if len(curves) == 1:
            axes.plot(steps, values[:_MOST_SEEDS].T, color="0.5", alpha=0.25, linewidth=0.6, zorder=1)
    if len(curves) > 1:
        _legend(axes, lines, [label for label, _, _ in named])
    runs = sum(len(values) for _, _, values in curves)
    grey = "single runs" if len(curves) == 1 else "other settings" if named is not curves else ""
    axes.set_title(f"IQM and 95% interval, {runs:,} runs" + f"; grey: {grey}" * bool(grey), fontsize="medium")
    axes.set_xlabel("environment steps")
    axes.set_ylabel("greedy return" if metric == "returns" else metric.replace("_", " "), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def spread_figure(returns: Mapping[str, np.ndarray]) -> Figure:
    """Each run's final return, for the best settings, with their IQM."""
    best = sorted(returns, key=lambda label: -statistics.iqm(returns[label]))[: 2 * _MOST_ARMS]
    figure = Figure(figsize=(9, 1.4 + 0.32 * len(best)), layout="constrained")
    axes, jitter = figure.add_subplot(), np.random.default_rng(0)
    for row, label in enumerate(best):
        heights = row + jitter.uniform(-0.3, 0.3, len(returns[label]))
        axes.plot(returns[label], heights, ".", color="C0", alpha=0.5, markersize=4)
        axes.plot(finite(statistics.iqm(returns[label])), row, "|", color="k", markersize=16)
    failures = [int(np.isnan(returns[label]).sum()) for label in best]
    labels = [_short(label) + f" ({count} diverged)" * bool(count) for label, count in zip(best, failures, strict=True)]
    axes.set_yticks(range(len(best)), labels, parse_math=False, fontsize="small")
    axes.set_ylim(len(best) - 0.5, -0.5)
    axes.set_xlabel("final return of each run, and their IQM")
    return figure


def profiles_figure(scores: Mapping[str, np.ndarray], metric: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    _legend(axes, [axes.ecdf(values, complementary=True) for values in scores.values()], list(scores))
    axes.set(xlabel=metric, ylabel="share of runs above", title="Performance profiles")
    return figure


def saved(figure: Figure, path: str | os.PathLike[str] | BinaryIO | None) -> Figure:
    """The figure, after saving it if there is a path."""
    try:
        if isinstance(path, str | os.PathLike):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        if path is not None:
            figure.savefig(path, dpi=110)
    except OSError as error:
        raise JaxrlError(f"cannot write {path}: {error.strerror}") from None
    return figure


def _short(label: str) -> str:
    """A label that leaves room for the plot: numbers to four digits, and paths without `agent.`."""
    label = re.sub(r"(?<==)-?\d+\.\d{5,}(e-?\d+)?", lambda number: f"{float(number[0]):.4g}", label)
    label = re.sub(r"\bagent\.(?=[\w.]+=)", "", label)
    return label if len(label) <= 80 else f"{label[:77]}..."


def _legend(axes: Axes, lines: Sequence[Artist], labels: Sequence[str]) -> None:
    legend = axes.legend(lines, list(map(_short, labels)), fontsize="small")
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _band(values: np.ndarray, metric: str) -> tuple[np.ndarray, ...]:
    if metric != "returns":  # there a NaN is a diverged run; elsewhere it is a gap, which the other runs fill
        known = np.isfinite(values)
        filler = np.nanmedian(np.where(known.any(axis=0), np.where(known, values, np.nan), 0.0), axis=0)
        values = np.where(known | ~known.any(axis=0), values, filler)
    low, high = statistics.interval(statistics.resampled_iqms(values), len(values))
    return finite(statistics.iqm(values)), finite(low), finite(high)


def finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)
