"""The headers of tables about questions. Planning uses this, so it does not load polars."""

from collections.abc import Sequence

from pipeline.data.roles import USUAL_NAMES
from pipeline.tables.headers import find_column

QUESTION = (*USUAL_NAMES["question"], "id")
ANSWERS = ("n_answers", "num_answers", "answer_count", "n_responses", "responses", "answers", "attempts", "count", "n")
CORRECT = ("n_correct", "num_correct", "correct_count", "correct_answers", "n_right", "correct")
SHARE = ("p_correct", "accuracy", "share_correct", "proportion_correct", "percent_correct", "facility", "p_value")
CONFIDENCE = ("mean_confidence", "average_confidence", "avg_confidence", "confidence")
CONFIDENCE_ANSWERS = ("n_confidence", "n_conf", "confidence_count")
CORRELATION = ("correlation", "discrimination", "point_biserial", "item_rest_correlation")
TEXT = ("question_text", "text", "stem", "prompt", "body", "wording")


def holds_aggregates(names: Sequence[str]) -> bool:
    """Whether a table with these headers has a row per question rather than per answer."""
    totals = find_column(names, ANSWERS) and find_column(names, CORRECT + SHARE)
    return bool(totals and find_column(names, QUESTION) and not find_column(names, USUAL_NAMES["student"]))
