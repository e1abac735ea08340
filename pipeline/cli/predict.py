"""`chalkboost predict`."""

from pathlib import Path

from pipeline.cli._options import History, Output, refuse_overwriting


def main(config: Path, rows: Path, /, *, output: Output, history: History = None, version: int | None = None) -> None:
    """Score new rows with the saved model, without retraining.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        rows: A table with a student and a question on each row.
        version: An earlier model of the project, as `chalkboost versions` lists them.
    """
    from pipeline.api import load
    from pipeline.pages.sheets import write_table

    refuse_overwriting(output, config, rows, history)
    read, predictions = load(config, version=version).trained.score(rows, history)
    write_table(predictions, output)
    print(*read.notes, f"Wrote {len(predictions):,} predictions to {output}.", sep="\n")
