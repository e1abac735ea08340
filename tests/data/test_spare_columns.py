"""What `init` makes of the columns that have no role, and the check on those that the user declares."""

import numpy as np
import polars as pl
import pytest

from pipeline.errors import UserError
from pipeline.presets._survey import survey_of


def platform(seed=0):
    """A simulated log, with columns of every kind."""
    random = np.random.default_rng(seed)
    student, position = np.divmod(np.arange(2400), 24)
    question = random.integers(60, size=2400)
    ability, template = random.normal(0, 1.2, 100), np.arange(60) // 5
    difficulty = random.normal(0, 1.5, 12)[template] + random.normal(0, 0.5, 60)
    correct = random.logistic(size=2400) < ability[student] - difficulty[question]
    return pl.DataFrame(
        {
            "user": student,
            "item": question,
            "correct": correct,
            "position": position,
            "quiz": student // 10 * 3 + position // 8,
            "template_id": template[question],
            "teacher": student // 20,
            "lesson_id": position // 8,
            "item_code": question + 7,
            "difficulty": difficulty[question],
            "pretest": ability[student],
            "grade_code": np.where(ability > 0, "A", "C")[student],
            "latency": random.exponential(9, 2400),
            "scrolls": random.poisson(3, 2400),
            "count": position + 1,
            "hints": ~correct * (random.random(2400) < 0.2),
            "tries": np.where(correct, 1, random.integers(1, 4, 2400)),
            "peek": np.roll(correct, -1) * 1,
            "noisy": correct ^ (random.random(2400) < 0.07),
        }
    ).with_columns(quiz_mark=pl.col("correct").mean().over("user", "quiz"))


LOG = platform()


def test_ids_become_keys_and_numbers_at_most_signals(read):
    _, found, _ = read(LOG)
    assert survey_of(found).keys == {"template_id": "question", "teacher": "student", "lesson_id": "quiz"}
    assert (found.settings.signals, found.settings.features) == (["latency", "hints", "tries", "scrolls", "noisy"], [])
    assert found.remarks == ["Left out, since a number for each student may sum up the future: pretest"]
    assert read(LOG, protocol="completion")[1].settings.signals == ["latency", "hints", "tries"]


def test_rows_to_predict_need_neither_signals_nor_keys_that_are_stored(read):
    built = read(LOG)[2]
    (rows,), _ = built.reader.read({"user": [41, 500], "item": [17, 17], "quiz": [2, None]})
    assert rows.coded.select("template_id", "teacher", "lesson_id", "hints").rows() == [
        (3, 2, 2, None),
        (3, None, None, None),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_gives_its_result_away_stops_the_run(read, seed):
    log = platform(seed)
    honest = {
        "keys": ["template_id", "teacher", "grade_code"],
        "features": ["difficulty", "pretest", "latency", "count"],
    }
    with pytest.raises(UserError, match=r"^'hints' and 'tries' and 'noisy' give away.*`signals`"):
        read(log, **honest | {"features": [*honest["features"], "hints", "tries", "noisy"]})
    with pytest.raises(UserError, match=r"^'tries' gives away.*known_before: \[tries\]"):
        read(log, keys=["tries"])
    assert "tries" in read(log, features=["tries"], known_before=["tries"])[0]


@pytest.mark.parametrize("name", ["row", "wanted", "^a.*$"])
def test_reserved_names_are_refused(read, name):
    with pytest.raises(UserError, match="is a reserved name"):
        read(LOG.rename({"count": name}), features=[name])


def test_an_order_must_order(read):
    log = LOG.select("user", "item", "correct", position=pl.col("position") % 8, seq="position")
    assert read(log)[1].settings.columns["order"] == "seq"
    with pytest.raises(UserError, match=r"'position' sounds like the order.*`columns.order`"):
        read(log.drop("seq"))
    with pytest.raises(UserError, match="'position' and 'seq' order the answers differently"):
        read(log.with_columns(position=-pl.col("seq")))
    assert read(log.drop("seq"), columns={"order": "file"})[0]["step"].max() == 23
    assert read(log.select("user", "item", "correct", order=pl.col("seq") // 8))[0]["step"].max() == 2


def test_an_answer_id_must_be_unique(read):
    log, found, _ = read(LOG.select("user", "item", "correct", answer_id=pl.col("item") * 2 + pl.col("correct")))
    assert (log.height, found.settings.columns["answer_id"]) == (LOG.height, None)


def test_wording_in_the_answers_is_the_questions_text(read):
    log = LOG.select("user", "item", "correct", text=pl.format("What is {} plus one?", "item"))
    assert read(log)[2].log.catalog.question_text[3] == "What is 3 plus one?"
    typed = log.with_columns(text=pl.format("I think {}", "correct"))
    assert read(typed)[2].log.catalog.question_text is None


@pytest.mark.parametrize(
    ("students", "clock", "split"),
    [(100, "timestamp", {"holdout": 0.1}), (20, "timestamp", {"holdout": 0.25}), (4, "timestamp", {"by": "time"}),
     (2, "order", {"by": "question"})],
)  # fmt: skip
def test_the_split_is_one_that_the_log_can_take(read, students, clock, split):
    log = LOG.filter(pl.col("user") < students).select("user", "item", "correct", pl.col("position").alias(clock))
    assert survey_of(read(log)[1]).split() == {"tune": 0.1, "holdout": 0.1} | split


def test_a_rare_outcome_that_is_constant_by_luck_is_no_key(read):
    row = np.arange(2000)
    hint = (row % 50 == 0) & (row >= 100)
    log = {"user": row % 40, "item": np.where(row < 60, row // 2, row), "correct": (row % 7 > 0) & ~hint}
    log["event"] = np.where(hint, "hint", "attempt")
    assert read(log)[1].settings.keys == []
    with pytest.raises(UserError, match="'event' gives away"):
        read(log, keys=["event"])
