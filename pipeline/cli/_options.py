"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from pipeline.errors import UserError
from pipeline.files import is_stdout, is_stream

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
Output = Annotated[
    Path, Parameter(name=("--output", "-o"), help="The file to write: .csv, .tsv, .parquet, .xlsx, .json or .jsonl.")
]
History = Annotated[Path | None, Parameter(help="A table of further answers, with results, by the same students.")]


def refuse_overwriting(output: Path, *inputs: Path | None, overrides: tuple[str, ...] = ()) -> None:
    """Call this before any work. An input that is a config, project or model stands for all that its project reads.

    If `output` is the standard output, what the command prints goes to the standard error, out of the table's way.
    """
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give -o the name of a file, such as {output / 'result.csv'}.")
    if is_stdout(output):
        sys.stdout = sys.stderr
    if is_stream(output):
        return
    from pipeline.planning.protected import role_of

    if role := role_of(output, [path for path in inputs if path], overrides):
        raise UserError(f"{output} is {role}. Give another name to -o.")
