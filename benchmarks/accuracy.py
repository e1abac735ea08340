"""A trained project's test scores beside its reported holdout score, each with a standard error by student.

    python -m benchmarks.accuracy PROJECT TRUTH.csv

TRUTH.csv has a row for each row of the project's test file, with `correct` and perhaps `option`.
"""

from pathlib import Path

import cyclopts
import numpy as np
import polars as pl
from scipy.special import logit

from pipeline.data.roles import USUAL_NAMES
from pipeline.engine.records import records
from pipeline.intervals import mean_and_error
from pipeline.tables.headers import find_column
from pipeline.training.metrics import correctness_scores, losses


def show(name: str, student: pl.Series, correct: pl.Series, logits: pl.Series) -> tuple[float, float]:
    y, z = correct.to_numpy(), logits.to_numpy()
    loss, error = mean_and_error(losses(y, z), student.rank("dense").to_numpy())
    scores = ", ".join(f"{metric} {value:.4f}" for metric, value in correctness_scores(y, z).items())
    print(f"  {name:<8}{scores}; log loss ± {error:.4f}")
    return loss, error


def main(project: Path, truth: Path) -> None:
    predictions, labels = pl.read_csv(project / "outputs" / "predictions.csv"), pl.read_csv(truth)
    files = (record.file("metrics", "holdout.parquet") for record in reversed(records(project / "outputs")))
    holdout = pl.read_parquet(next(filter(None, files)))
    student = predictions[find_column(predictions.columns, USUAL_NAMES["student"]) or "student"]
    test, test_error = show("test", student, labels["correct"], pl.Series(logit(predictions["p_correct"].to_numpy())))
    own, own_error = show("holdout", holdout["student"], holdout["correct"], holdout["logit:chosen"])
    print(f"  they differ by {abs(test - own) / np.hypot(test_error, own_error):.1f} standard errors")
    if "option" in labels and "option" in predictions:
        print(f"  option accuracy {(labels['option'] == predictions['option']).to_numpy().mean():.4f}")


if __name__ == "__main__":
    cyclopts.run(main)
