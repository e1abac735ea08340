"""Showing a run as it goes."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from pipeline.engine.job import Outcome
from pipeline.engine.task import Task
from pipeline.errors import printable

if TYPE_CHECKING:
    import rich.progress

_LOG_EVERY_SECONDS = 20


class _PlainConsole(Console):
    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else Segment(printable(segment.text), segment.style)


def plain_console(*, quiet: bool = False) -> Console:
    """A console that prints users' text as it is, and never breaks a path across lines."""
    file = getattr(sys.stdout, "rich_proxied_file", sys.stdout)
    return _PlainConsole(file=file, markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=quiet)


def budget_line(slots: int, threads: int) -> str:
    each = f"{threads} thread{'s' * (threads != 1)}"
    return f"Using {each}." if slots == 1 else f"Using {slots} workers with {each} each."


class Progress:
    """Told about a run's tasks. This base shows nothing."""

    def started(self, task: Task) -> Callable[[int, int], None]:
        """Returns the function through which the task says how far it has come."""
        return lambda done, total: None

    def finished(self, outcome: Outcome) -> None:
        pass


class ConsoleProgress(Progress):
    """A line for each finished stage. Running tasks get bars on a terminal, and an occasional line in a log."""

    def __init__(self, console: Console, tasks: Iterable[Task]) -> None:
        self._console = console
        self._total = Counter(task.stage for task in tasks)
        self._done: dict[str, list[Outcome]] = {stage: [] for stage in self._total}
        self._width = max(map(len, self._total), default=0)
        self._bars: rich.progress.Progress | None = None
        self._rows: dict[str, rich.progress.TaskID] = {}
        self._last_line = time.monotonic()

    def _start_bars(self) -> None:
        if not self._bars and self._console.is_terminal and not self._console.quiet:
            from rich import progress as bars

            label = bars.TextColumn("  {task.description}", markup=False)
            self._bars = bars.Progress(
                label, bars.BarColumn(), bars.TimeElapsedColumn(), console=self._console, transient=True
            )
            self._bars.start()

    def started(self, task: Task) -> Callable[[int, int], None]:
        label = f"{task.name} (task {sum(map(len, self._done.values())) + 1} of {self._total.total()})"
        self._start_bars()
        if bars := self._bars:
            row = self._rows[task.name] = bars.add_task(label, total=None)
            return lambda done, total: bars.update(row, completed=done, total=total)
        self._now_and_then(label)
        return lambda done, total: self._now_and_then(f"{label}: {done} of {total}")

    def finished(self, outcome: Outcome) -> None:
        stage = outcome.task.stage
        if self._bars and outcome.task.name in self._rows:
            self._bars.remove_task(self._rows.pop(outcome.task.name))
        self._done[stage].append(outcome)
        if len(self._done[stage]) < self._total[stage]:
            return
        ran = [done.artifact.seconds for done in self._done[stage] if done.ran]
        share = f" ({len(ran)} of {self._total[stage]} parts)" if len(ran) < self._total[stage] else ""
        status = f"ran     {sum(ran):6.1f} s{share}" if ran else "cached"
        self._print(f"  {stage:<{self._width}}  {status}", style=None if ran else "dim")

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def _now_and_then(self, text: str) -> None:
        if time.monotonic() - self._last_line > _LOG_EVERY_SECONDS:
            self._print(f"    ... {text}")

    def _print(self, text: str, style: str | None = None) -> None:
        self._last_line = time.monotonic()
        self._console.print(text, style=style)
