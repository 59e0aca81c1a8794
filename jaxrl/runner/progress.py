"""The progress bar."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TimeRemainingColumn
from rich.text import Text


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        rate = task.finished_speed or task.speed
        return Text(f"{rate:,.0f} steps/s" if rate else "starting", style="progress.data.speed")


@contextlib.contextmanager
def progress_bar(runs: int, steps: int, show: bool | None) -> Iterator[Callable[[int, int], None]]:
    """A function that takes steps just trained and steps found in a checkpoint. By default only terminals get a bar."""
    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter) if show is None else not show
    columns = (
        f"{runs:,} runs",
        BarColumn(),
        TaskProgressColumn(),
        _Rate(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, refresh_per_second=2, disable=hidden) as bar:
        task = bar.add_task("", total=steps)
        restored_so_far: list[int] = []

        def report(trained: int, restored: int) -> None:
            restored_so_far.extend([restored] if restored else [])
            bar.update(task, advance=trained, total=steps - sum(restored_so_far))

        yield report
