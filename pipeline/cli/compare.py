"""`chalkboost compare`."""

from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import Annotated

from cyclopts import Parameter

from pipeline.cli._options import Flag
from pipeline.engine.progress import plain_console
from pipeline.engine.records import Record, records
from pipeline.errors import UserError
from pipeline.planning.display import show_table
from pipeline.planning.plan import Workspace

_CHANGES_LISTED = 3


def main(
    config: Path = Path("stages.yaml"), /, *runs: int, listing: Annotated[Flag, Parameter(name="--list")] = False
) -> int:
    """Show what changed between two runs, and whether it helped on the rows that both held out.

    Args:
        config: The YAML file.
        runs: The numbers of the earlier and the later run. The default is the last two that scored the holdout.
        listing: Show the recorded runs instead.
    """
    from pipeline.report.comparison import compare, pick

    workspace, console = Workspace(config), plain_console()
    if not workspace.path.is_file():
        raise UserError(f"There is no file {workspace.path}. The form is: chalkboost compare stages.yaml [RUN RUN]")
    if not (history := records(workspace.outputs)):
        raise UserError(f"No run is recorded in {workspace.outputs}. Start with: chalkboost run {quote(str(config))}")
    if listing:
        show_table(console, [_row(*pair) for pair in zip([None, *history], history, strict=False)])
        return 0
    before, after = pick(history, runs)
    for run in (before, after):
        console.print(
            f"Run {run.record.number}, {_when(run.record)}, serves {run.metrics['chosen']['correct']['model']}."
        )
    console.print("\nWhat changed", style="bold")
    for change in after.record.changes_since(before.record) or ["no setting, data file, code or library"]:
        console.print(f"  {change}")
    result = compare(before, after)
    console.print("\n".join(["", *result.notes]))
    if not result.differences:
        return 1
    show_table(console, result.table())
    console.print("\n".join(["", *result.verdicts()]), style="bold")
    return 0


def _row(previous: Record | None, record: Record) -> dict[str, object]:
    from pipeline.report.comparison import Scored

    served = Scored(record).metrics["chosen"]["correct"] if Scored.holds(record) else {}
    return {
        "run": record.number,
        "finished": _when(record),
        "served": served.get("model"),
        "log loss": served.get("log_loss"),
        "AUC": served.get("auc"),
        "changed since the run above": _briefly(record.changes_since(previous)) if previous else "",
    }


def _when(record: Record) -> str:
    return f"{record.finished:%Y-%m-%d %H:%M}"


def _briefly(changes: Sequence[str]) -> str:
    more = len(changes) - _CHANGES_LISTED
    return "; ".join([*changes[:_CHANGES_LISTED], *([f"and {more} more"] if more > 0 else [])])
