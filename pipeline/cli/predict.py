"""`chalkboost predict`."""

from pathlib import Path

from pipeline.cli._options import History, Output, refuse_overwriting


def main(config: Path, rows: Path, /, *, output: Output, history: History = None) -> None:
    """Score new rows with the saved model, without retraining.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        rows: A table with a student and a question on each row.
    """
    from pipeline.planning.plan import model_folder
    from pipeline.training.model import SavedModel
    from pipeline.training.predictions import write_predictions

    refuse_overwriting(output, config, rows, history)
    model = SavedModel(model_folder(config))
    read, predictions = model.score(rows, history)
    write_predictions(predictions, output)
    print(*model.unfamiliar(read), f"Wrote {len(predictions):,} predictions to {output}.", sep="\n")
