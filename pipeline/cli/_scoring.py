"""What the commands that use a saved model share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipeline.errors import UserError

Output = Annotated[Path, Parameter(name=("--output", "-o"), help="The CSV file to write.")]
History = Annotated[Path | None, Parameter(help="A table of further answers, with results, by the same students.")]


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise UserError(f"{output} is one of the inputs. Give another name to -o.")
