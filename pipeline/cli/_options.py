"""Options that several commands share."""

from typing import Annotated

from cyclopts import Parameter, validators

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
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
