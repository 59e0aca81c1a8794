"""Learning curves. Figures are made without pyplot, so that no global state or display is touched."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl.core.errors import JaxrlError
from jaxrl.results.text import counted
from jaxrl.stats import estimates

_MOST_SEEDS = 40
_MOST_ARMS = 10


class Curve(NamedTuple):
    label: str
    steps: np.ndarray
    values: np.ndarray  # [run, evaluation]
    diverged: int


def curves_figure(curves: Sequence[Curve], metric: str, axes: Axes | None = None) -> Figure:
    axes = axes or Figure(figsize=(7, 4.2), layout="constrained").add_subplot()
    draw_curves(axes, curves, metric)
    return axes.figure.figure  # the whole figure, if the axes lie in a subfigure


def draw_curves(axes: Axes, curves: Sequence[Curve], metric: str) -> None:
    """Each arm's IQM and its interval. One arm also shows single runs; of many, only the best are named."""
    named = curves
    if len(curves) > _MOST_ARMS:
        ordered = sorted(curves, key=lambda curve: -estimates.iqm(curve.values[:, -1]))
        named = ordered[:_MOST_ARMS]
        for curve in ordered[_MOST_ARMS:][:500]:
            axes.plot(curve.steps, finite(estimates.iqm(curve.values)), color="0.8", linewidth=0.6)
    lines, bands = [], [_band(curve.values, metric) for curve in named]
    # Where diverged runs pull an interval down to −∞, its band goes on below all that is drawn.
    drawn = np.concatenate([curve.values[np.isfinite(curve.values)] for curve in named])
    floor = drawn.min() - 0.1 * (np.ptp(drawn) or 1) if drawn.size else np.nan
    for curve, (middle, low, high) in zip(named, bands, strict=True):
        lines += axes.plot(curve.steps, finite(middle), marker="o", markersize=2.5, zorder=3)
        low, colour = np.where(np.isneginf(low), floor, low), lines[-1].get_color()
        axes.fill_between(curve.steps, low, finite(high), color=colour, alpha=0.25, linewidth=0, zorder=2)
        if len(curves) == 1:
            axes.plot(curve.steps, curve.values[:_MOST_SEEDS].T, color="0.5", alpha=0.25, linewidth=0.6, zorder=1)
    if drawn.size and any(np.isneginf(low).any() for _, low, _ in bands):
        axes.set_ylim(bottom=floor)
    if len(curves) > 1:
        _legend(axes, lines, [_with_failures(curve.label, curve.diverged) for curve in named])
    axes.set_title(_title(curves), fontsize="medium")
    axes.set_xlabel("environment steps")
    axes.set_ylabel("greedy return" if metric == "returns" else metric.replace("_", " "), parse_math=False)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)


def _title(curves: Sequence[Curve]) -> str:
    runs, diverged = sum(len(curve.values) for curve in curves), sum(curve.diverged for curve in curves)
    has_bands = [len(curve.values) >= estimates.FEWEST_SEEDS for curve in curves]
    notes = [f"{diverged:,} diverged"] if diverged else []
    if not all(has_bands):
        notes.append(f"no interval from under {estimates.FEWEST_SEEDS} seeds")
    if not 1 < len(curves) <= _MOST_ARMS:
        notes.append("grey: single runs" if len(curves) == 1 else "grey: other arms")
    title = f"IQM and 95% interval, {counted(runs, 'run')}" if any(has_bands) else f"IQM, {counted(runs, 'run')}"
    return f"{title}\n{'; '.join(notes)}".strip()


def _with_failures(label: str, diverged: int) -> str:
    return f"{_short(label)} ({diverged:,} diverged)" if diverged else _short(label)


def spread_figure(returns: Mapping[str, np.ndarray]) -> Figure:
    """Each run's final return, for the best arms, with their IQM."""
    best = sorted(returns, key=lambda label: -estimates.iqm(returns[label]))[: 2 * _MOST_ARMS]
    figure = Figure(figsize=(9, 1.4 + 0.32 * len(best)), layout="constrained")
    axes, jitter = figure.add_subplot(), np.random.default_rng(0)
    for row, label in enumerate(best):
        heights = row + jitter.uniform(-0.3, 0.3, len(returns[label]))
        axes.plot(returns[label], heights, ".", color="C0", alpha=0.5, markersize=4)
        axes.plot(finite(estimates.iqm(returns[label])), row, "|", color="k", markersize=16)
    labels = [_with_failures(label, int(np.isnan(returns[label]).sum())) for label in best]
    axes.set_yticks(range(len(best)), labels, parse_math=False, fontsize="small")
    axes.set_ylim(len(best) - 0.5, -0.5)
    axes.set_xlabel("final return of each run, and their IQM")
    return figure


def profiles_figure(scores: Mapping[str, np.ndarray], metric: str) -> Figure:
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot()
    _legend(axes, [axes.ecdf(values, complementary=True) for values in scores.values()], list(map(_short, scores)))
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
    return label if len(label) <= 80 else f"{label[:45]}...{label[-32:]}"


def _legend(axes: Axes, lines: Sequence[Artist], labels: Sequence[str]) -> None:
    legend = axes.legend(lines, labels, fontsize="small")
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def _band(values: np.ndarray, metric: str) -> tuple[np.ndarray, ...]:
    if metric != "returns":  # there a NaN is a diverged run; elsewhere it is a gap, which the other runs fill
        known = np.isfinite(values)
        filler = np.nanmedian(np.where(known.any(axis=0), np.where(known, values, np.nan), 0.0), axis=0)
        values = np.where(known | ~known.any(axis=0), values, filler)
    low, high = estimates.interval(estimates.resampled_iqms(values), len(values))
    return estimates.iqm(values), low, high


def finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)
