"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from pipeline.errors import UserError

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
WorkerCount = Annotated[
    int,
    Parameter(validator=validators.Number(gte=1), help="Processes on this machine. They share the thread budget."),
]
Scheduler = Annotated[str | None, Parameter(help="The address of a Dask scheduler whose workers should do the work.")]
Overrides = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        negative=(),
        show_default=False,
        help="Change a setting for this command only, as path.to.key=value. It may be repeated.",
    ),
]
Output = Annotated[Path, Parameter(name=("--output", "-o"), help="The CSV file to write.")]
History = Annotated[Path | None, Parameter(help="A table of further answers, with results, by the same students.")]


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise UserError(f"{output} is one of the inputs. Give another name to -o.")
