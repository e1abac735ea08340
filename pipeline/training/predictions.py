"""What is done with predictions: scoring those that have labels, and writing the challenge's submissions."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.data.roles import USUAL_NAMES
from pipeline.featurize.view import at
from pipeline.files import write_zip
from pipeline.tables.headers import find_column
from pipeline.training.metrics import scores_by_question
from pipeline.training.model import TrainedModel

SUBMISSIONS = {"correct": "submission_task_1", "option": "submission_task_2"}
_TEMPLATE = {"question": "QuestionId", "student": "UserId", "answer_id": "AnswerId"}


def score_labelled(model: TrainedModel, rows: pl.DataFrame, p_correct: Array) -> dict[str, dict[str, Any]]:
    """`scores_by_question` for those of the coded `rows` that have a result."""
    if not (labelled := rows["correct"].is_not_null().to_numpy()).any():
        return {}
    y, student, question = (rows[name].filter(labelled).to_numpy() for name in ("correct", "student", "question"))
    new = at(np.bincount(model.answers["question"].to_numpy()), question, 0) == 0
    return scores_by_question(y, logit(p_correct[labelled]), student, new)


def write_submissions(predictions: pl.DataFrame, folder: Path) -> None:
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
