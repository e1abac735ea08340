"""`chalkboost bank`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from pipeline.cli._options import Output, refuse_overwriting
from pipeline.errors import UserError

app = App(name="bank", help="Exchange a question bank with other programs, as a table of a, b and c.")

Scale = Annotated[
    float,
    Parameter(
        validator=validators.Number(gte=0.1, lte=10),
        help="The table's curve is c + (1 - c) / (1 + exp(-SCALE a (ability - b))). Give 1.7 for the normal metric.",
    ),
]


@app.command
def export(config: Path = Path("stages.yaml"), /, *, output: Output, scale: Scale = 1.0) -> None:
    """Write each question's a, b and c, with their errors, its flags and its subjects.

    Args:
        config: A project, or a bank's .npz file.
    """
    from pipeline.adaptive.exchange import abc_table
    from pipeline.cli._banks import find_bank
    from pipeline.pages.sheets import write_sheet

    refuse_overwriting(output, config)
    write_sheet(table := abc_table(find_bank(config), scale), output)
    print(f"Wrote {table.height:,} questions to {output}.")


@app.command(name="import")
def import_table(
    table: Path, /, *, output: Annotated[Path, Parameter(name=("--output", "-o"))], scale: Scale = 1.0
) -> None:
    """Make a bank from a table of question ids with a, b and c.

    Args:
        table: Only b is needed. It may also have `subjects` and `flag`.
        output: The .npz file to write.
    """
    from pipeline.adaptive.exchange import read_abc

    if output.suffix.lower() != ".npz":
        raise UserError(f"A bank's file name ends in .npz, and {output} does not.")
    refuse_overwriting(output, table)
    (bank := read_abc(table, scale)).save(output)
    print(f"Wrote {len(bank):,} questions to {output}. Faulty, and never asked: {bank.withheld.sum():,}.")
    if not bank.guess.any():
        print("The table gives no guessing (a column 'c'), so it is 0.")
