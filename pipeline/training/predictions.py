"""Scoring the test file with the saved model, and the challenge's submission files."""

from pathlib import Path

import polars as pl
from scipy.special import logit

from pipeline.data.roles import USUAL_NAMES
from pipeline.data.sources import received
from pipeline.engine.task import Context
from pipeline.files import replacing, write_zip
from pipeline.tables.headers import find_column
from pipeline.training.fitting import MODEL
from pipeline.training.metrics import correctness_scores
from pipeline.training.model import SavedModel

PREDICTIONS = "predictions.csv"
SUBMISSIONS = {"correct": "submission_task_1", "option": "submission_task_2"}
_TEMPLATE = {"question": "QuestionId", "student": "UserId", "answer_id": "AnswerId"}


def predict_test(context: Context) -> None:
    model = SavedModel(context.inputs["model"] / MODEL, context.threads)
    rows, predictions = model.score(received(context, "test"), progress=context.progress)
    write_predictions(predictions, context.out / PREDICTIONS)
    if context.params["submissions"]:
        _write_submissions(predictions, context.out)
    labelled, table = rows.coded["correct"].is_not_null(), []
    if labelled.any():
        logits = logit(predictions["p_correct"].filter(labelled).to_numpy())
        scores = correctness_scores(rows.coded["correct"].drop_nulls().to_numpy(), logits)
        table = [{"log loss": scores["log_loss"], "AUC": scores["auc"], "accuracy": scores["accuracy"]}]
    title = f"Test file: {len(labelled):,} rows, {labelled.sum():,} of them labelled"
    context.summarise(title, table, model.unfamiliar(rows))


def write_predictions(predictions: pl.DataFrame, path: Path) -> None:
    """Ids are written exactly as they were given, since programs join on them."""
    with replacing(path) as aside:
        predictions.write_csv(aside, float_precision=6)


def _write_submissions(predictions: pl.DataFrame, folder: Path) -> None:
    ids = {
        name: header
        for role, name in _TEMPLATE.items()
        if (header := find_column(predictions.columns, USUAL_NAMES[role]))
    }
    answers = {"correct": (pl.col("p_correct") > 0.5).cast(pl.Int8).alias("IsCorrect")}
    if "option" in predictions:
        answers["option"] = pl.col("option").alias("AnswerValue")
    for target, answer in answers.items():
        table = predictions.with_row_index("index").select(
            "index", *(pl.col(header).alias(name) for name, header in ids.items()), answer
        )
        text = "," + ",".join(table.columns[1:]) + "\n" + table.write_csv(include_header=False)
        write_zip(folder / f"{SUBMISSIONS[target]}.zip", text)
