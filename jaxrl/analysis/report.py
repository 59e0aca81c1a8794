"""One self-contained HTML page about a run folder."""

import base64
import contextlib
import html
import io
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from jaxrl import config
from jaxrl.analysis.maze_pictures import plot_maze
from jaxrl.descriptions import NeedsOriginalError, brief, describe
from jaxrl.reporting import plots, statistics, sweep_plots
from jaxrl.running import files
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, as_results

_MOST_COMMANDS = 50
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
img { max-width: 100% } h2 { margin-top: 2rem } .table { max-height: 30rem; overflow: auto }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 14px }
table { border-collapse: collapse; font-size: 14px }
td, th { padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
"""


def report(results: Results | PathLike, path: PathLike, title: str = "jaxrl report") -> None:
    """Write the summary, curves, spread over seeds, sweep and maze pictures, and the commands that repeat the runs."""
    head = f'<!doctype html><html lang="en"><meta charset="utf-8">{_tag("title", title)}<style>{_STYLE}</style>'
    sections = [f"{_tag('h2', heading)}\n{body}" for heading, body in _sections(as_results(results))]
    with files.replacing(Path(path)) as file:
        file.write("\n".join([head, _tag("h1", title), *sections, "</html>"]).encode())


def _sections(results: Results) -> Iterator[tuple[str, str]]:
    arms, summary = results.by_arm(), results.summary()
    if len(arms) == 1:
        yield "Summary", _tag("pre", str(summary))
    else:
        header, *rows = summary.table()
        lines = [
            "".join(_tag(kind, cell) for cell in row) for kind, row in [("th", header), *(("td", row) for row in rows)]
        ]
        missing = _tag("p", f"{summary.missing:,} more runs are not finished.") * bool(summary.missing)
        yield "Summary", f'<div class="table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>{missing}'
    yield "Learning curves", _image(results.plot(), "learning curves")
    finals = {arm.arm.label: arm.final_returns for arm in arms}
    yield "Spread over seeds", _image(plots.spread_figure(finals), "each run's final return")
    cells = [
        ({name: brief(describe(value)) for name, value in arm.arm.settings.items()}, arm.final_returns) for arm in arms
    ]
    if figure := sweep_plots.sensitivity_figure(cells):
        yield "Sensitivity", _image(figure, "the final return against each setting")
    if figure := sweep_plots.heat_maps_figure(cells):
        yield "Pairs of settings", _image(figure, "the final return for each pair of settings")
    best = max(arms, key=lambda arm: float(statistics.iqm(arm.final_returns)))
    if best.grades and "visits" in best.tallies:
        with contextlib.suppress(NeedsOriginalError):
            yield f"The maze ({best.arm.label})" if best.arm.label else "The maze", _image(plot_maze(best), "maze")
    commands = [_command(arm) for arm in arms[:_MOST_COMMANDS]]
    more = _tag("p", "The other settings differ only as the summary shows.") * (len(arms) > _MOST_COMMANDS)
    yield "To repeat these runs", _tag("pre", "\n\n".join(commands)) + more


def _command(arm: Results) -> str:
    comment = f"# {' '.join(arm.arm.label.split())}\n" * bool(arm.arm.label)
    try:
        flags = config.as_flags(arm.experiment)
    except NeedsOriginalError as error:
        return f"{comment}# No command: {' '.join(str(error).split())}"
    if arm.arm.started_from:
        comment += "# These runs started from earlier weights: add --init with that folder.\n"
    seeds: Any = arm.seeds.tolist()
    seeds = len(seeds) if seeds == list(range(len(seeds))) else ",".join(map(str, seeds)) + "," * (len(seeds) == 1)
    return comment + shlex.join(["jaxrl", "train", *flags, "--seeds", str(seeds), "--tile", str(arm.tile_widths[0])])


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"


def _image(figure: Figure, description: str) -> str:
    picture = io.BytesIO()
    plots.saved(figure, picture)
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}">'
