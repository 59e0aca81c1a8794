"""One self-contained HTML page about a run folder."""

import base64
import contextlib
import html
import io
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from jaxrl.analysis.repeating import commands_for
from jaxrl.config.descriptions import NeedsOriginalError
from jaxrl.results import plots, sweep_plots
from jaxrl.results.loading import as_results
from jaxrl.results.results import Results
from jaxrl.results.text import with_label
from jaxrl.stats import estimates
from jaxrl.store import files
from jaxrl.store.arms import distinct
from jaxrl.store.files import PathLike

_MOST_COMMANDS = 50
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
img { max-width: 100% } h2 { margin-top: 2rem } .table { max-height: 30rem; overflow: auto }
pre { max-height: 40rem; overflow: auto }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere; font-size: 14px }
table { border-collapse: collapse; font-size: 14px }
td, th { padding: .2rem .7rem; border-bottom: 1px solid #ddd; text-align: left }
"""


def report(results: Results | PathLike, path: PathLike, title: str = "jaxrl report") -> None:
    """Write the summary, curves, spread over seeds, sweep and task pictures, and the commands that repeat the runs."""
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
        notes = "".join(_tag("p", note) for note in summary.notes)
        yield "Summary", f'<div class="table"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>{notes}'
    yield "Learning curves", _image(results.plot(), "learning curves")
    finals = dict(zip(distinct([arm.arm.label for arm in arms]), (arm.final_returns for arm in arms), strict=True))
    yield "Spread over seeds", _image(plots.spread_figure(finals), "each run's final return")
    cells = [(arm.arm.texts, arm.final_returns) for arm in arms]
    if figure := sweep_plots.sensitivity_figure(cells):
        yield "Sensitivity", _image(figure, "the final return against each setting")
    if figure := sweep_plots.heat_maps_figure(cells):
        yield "Pairs of settings", _image(figure, "the final return for each pair of settings")
    best = max(arms, key=lambda arm: float(estimates.iqm(arm.final_returns)))
    with contextlib.suppress(NeedsOriginalError):
        for name, figure in best.experiment.env.draw_results(best).items():
            yield with_label(best.arm.label, name.capitalize()), _image(figure, name)
    commands = _tag("pre", "\n\n".join(map(commands_for, arms[:_MOST_COMMANDS])))
    if len(arms) > _MOST_COMMANDS:
        commands += _tag("p", "The other arms differ only as the summary shows.")
    yield "To repeat these runs", commands


def _tag(name: str, text: str) -> str:
    return f"<{name}>{html.escape(text)}</{name}>"


def _image(figure: Figure, description: str) -> str:
    picture = io.BytesIO()
    plots.saved(figure, picture)
    data = base64.b64encode(picture.getvalue()).decode()
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{data}">'
