"""What a run, or a dry run, prints at its end."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.engine.job import Outcome
from pipeline.engine.runner import Forecast
from pipeline.engine.task import SUMMARY
from pipeline.errors import printable
from pipeline.files import read_json

_REASONS_SHOWN = 6
_WIDEST = 240


def show_table(console: Console, rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows under their keys, with numbers on the right. A narrow terminal never cuts a value short."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    names = list(dict.fromkeys(name for row in rows for name in row))
    for name in names:
        numeric = any(isinstance(row.get(name), int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(row.get(name))) for name in names))
    options = console.options if console.is_terminal else console.options.update_width(_WIDEST)
    for line in console.render_lines(table, options, pad=False):
        console.print("".join(segment.text for segment in line).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) < 100 else f"{value:,.1f}"
    return "" if value is None else f"{value:,}" if type(value) is int else printable(str(value))


def show_results(
    console: Console, outcomes: Iterable[Outcome], notes: list[str], outputs: Path, files: list[str], seconds: float
) -> None:
    for outcome in outcomes:
        if SUMMARY in outcome.artifact.files:
            summary = read_json(outcome.artifact.folder / SUMMARY)
            console.print(f"\n{summary['title']}", style="bold")
            if summary["rows"]:
                show_table(console, summary["rows"])
            for note in summary["notes"]:
                console.print(f"  {note}")
    console.print("\n".join(["", *notes, f"Finished in {seconds:.1f} s. In {outputs}:"]))
    console.print("\n".join(f"  {name}" for name in [*files, "run.json"]))


def show_forecast(console: Console, forecasts: Mapping[str, Forecast]) -> None:
    by_stage: dict[str, list[Forecast]] = {}
    for name, each in forecasts.items():
        by_stage.setdefault(name.partition("/")[0], []).append(each)
    width = max(map(len, by_stage))
    for stage, parts in by_stage.items():
        console.print(f"  {stage:<{width}}  {_verdict(stage, parts)}")


def _verdict(stage: str, parts: list[Forecast]) -> str:
    missing = [part for part in parts if not part.artifact]
    if not missing:
        return "cached"
    if certain := [part for part in missing if part.certain]:
        reasons = list(dict.fromkeys(reason for part in certain for reason in part.reasons))
        more = f"; and {len(reasons) - _REASONS_SHOWN} more" if len(reasons) > _REASONS_SHOWN else ""
        share = f" ({len(certain)} of {len(parts)} parts)" if len(certain) < len(parts) else ""
        return f"would run{share}: {'; '.join(reasons[:_REASONS_SHOWN])}{more}"
    upstream = sorted({name for part in missing for name in part.reasons} - {stage})
    return f"would run if the output of {' or '.join(upstream)} changes"
