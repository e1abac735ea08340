"""Families beside plain loops over each row."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from pipeline.featurize.discovery import BUILTIN

PROTOCOLS = ["completion", "forecast"]


def computed(stage, rows, common):
    state = stage.fit(rows.drop_nulls("correct"), common) if stage.family.has("fit") else {}
    return zip(rows.to_dicts(), stage.transform(rows, state, common).to_dicts(), strict=True), state


def others(rows, row, *key):
    return [other for other in rows.to_dicts() if all(other[name] == row[name] for name in ("student", *key))]


def visible(rows, row, protocol):
    found = [other for other in others(rows, row) if other["correct"] is not None]
    return [other for other in found if protocol == "completion" or other["step"] < row["step"]]


def residual(row):
    p = row["_expected"]
    return np.zeros(2) if row["correct"] is None else np.array([row["correct"] - p, p * (1 - p)])


def faded(answers, keep, value):
    """The last of `answers` counts in full, and each before it for `keep` times less."""
    return sum((keep**age * value(each) for age, each in enumerate(reversed(answers))), np.zeros(2))


def test_recency(make_rows, node, setting):
    rows = make_rows(0, 120).with_columns(_typical=pl.col("_expected") / 2)
    for row, columns in computed(node("recency"), rows, setting("forecast"))[0]:
        for label, key in (("", ()), ("subject_", ("tags",)), ("quiz_", ("quiz",))):
            before = [other for other in others(rows, row, *key) if other["step"] < row["step"]]
            surprise, variance = faded(before, 0.8, residual)
            right, seen = faded(before, 0.8, lambda each: np.array([each["correct"] == 1, each["correct"] is not None]))
            assert columns[f"{label}surprise_0.8"] == pytest.approx(surprise / (variance + 0.5), abs=1e-5)
            assert columns[f"{label}right_0.8"] == pytest.approx((right + 0.3) / (seen + 0.5), abs=1e-5)
            assert columns[f"{label}wrongs"] == sum(each["correct"] == 0 for each in before)
            last = before[-1]["correct"] if before else None
            assert columns[f"{label}last_result"] == (-1 if last is None else last)
            if key and before:
                assert columns[f"{label}time_since"] == row["time"] - before[-1]["time"]


def test_neighbours(make_rows, node, setting):
    rows = make_rows(1, 120)
    for row, columns in computed(node("neighbours"), rows, setting())[0]:
        tied = others(rows, row, "step")
        assert columns["tied_count"] == len(tied)
        for label, key in (("", ()), ("quiz_", ("quiz",))):
            own = others(rows, row, *key)
            before = faded([each for each in own if each["step"] < row["step"]], 0.75, residual)
            after = faded([each for each in own[::-1] if each["step"] > row["step"]], 0.75, residual)
            around = before + after + faded(tied, 1, residual)
            for name, (total, variance) in {
                "answers_before": before,
                "answers_after": after,
                "near_answers": around,
            }.items():
                assert columns[label + name] == pytest.approx(total / (variance + 0.5), abs=1e-5)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_svd(make_rows, node, setting, protocol):
    rows, matrix = make_rows(2, 150), np.zeros((9, 12))
    seen = rows.drop_nulls("correct")
    overall = (seen["correct"].sum() + 1) / (len(seen) + 2)
    means = [
        (each.sum() + 5 * overall) / (len(each) + 5) for q in range(12) for each in [seen.filter(question=q)["correct"]]
    ]
    for each in seen.to_dicts():
        matrix[each["student"], each["question"]] += each["correct"] - means[each["question"]]
    vectors = np.linalg.svd(matrix)[2][:3]
    for row, columns in computed(node("svd", components=3), rows, setting(protocol))[0]:
        own, cell = visible(rows, row, protocol), 0.0
        for rank, vector in enumerate(vectors, 1):
            along = sum(vector[each["question"]] * (each["correct"] - means[each["question"]]) for each in own)
            cell += along / (sum(vector[each["question"]] ** 2 for each in own) + 0.1) * vector[row["question"]]
            assert columns[f"svd_rank_{rank}"] == pytest.approx(cell, abs=1e-3)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_distractor_habits(make_rows, node, setting, protocol):
    rows = make_rows(3, 150).with_columns(key=(pl.col("question") % 3).cast(pl.Int8))
    rows = rows.with_columns(correct=(pl.col("option") == pl.col("key")).cast(pl.Int8))
    found, state = computed(node("distractors", dimensions=1), rows, setting(protocol))
    shares = state["picks"]["shares"]
    wrong = [np.where(np.arange(3) == question % 3, 0, shares[question]) for question in range(12)]
    wrong = [each / each.sum() for each in wrong]
    for row, columns in found:
        own = visible(rows, row, protocol)
        mistakes = [
            wrong[a["question"]][a["option"]] - (wrong[a["question"]] ** 2).sum() for a in own if not a["correct"]
        ]
        assert columns["correct_option"] == row["key"]
        assert columns["overall_popular_mistakes"] == pytest.approx(sum(mistakes) / (len(mistakes) + 2), abs=1e-5)
        for option in range(3):
            liking = sum((each["option"] == option) - shares[each["question"], option] for each in own) / (len(own) + 2)
            assert columns[f"overall_letter_liking@{option}"] == pytest.approx(liking, abs=1e-5)
            assert columns[f"distractor_share@{option}"] == pytest.approx(wrong[row["question"]][option], abs=1e-5)


def test_the_choice_model_learns_each_questions_favourite_mistake(make_rows, node, setting):
    rows = make_rows(4, 900).with_columns(key=(pl.col("question") % 3).cast(pl.Int8))
    mistake = (pl.col("key") + 1 + pl.col("question") // 6) % 3
    rows = rows.with_columns(
        option=(pl.col("key") * pl.col("correct") + mistake * (1 - pl.col("correct"))).cast(pl.Int8)
    )
    for row, columns in computed(node("distractors", dimensions=1), rows, setting())[0]:
        assert expit(columns[f"choice_logit@{(row['key'] + 1 + row['question'] // 6) % 3}"]) > 0.75


def test_the_calendar_is_local(node, setting):
    stamps = [datetime(2024, month, 2, 1, tzinfo=UTC).timestamp() for month in (1, 7)]
    rows = pl.DataFrame({"row": [0, 1], "student": [0, 0], "step": [0, 1], "time": stamps}).with_columns(wanted=True)
    common = replace(setting(), catalog=replace(setting().catalog, timezone="America/Los_Angeles"))
    assert node("time").transform(rows, {}, common).select("weekday", "hour", "day").rows() == [(0, 17, 1), (0, 18, 1)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", sorted(BUILTIN - {"window"}))
def test_a_column_asked_for_alone_is_the_same(make_rows, node, setting, kind, protocol):
    rows, stage, common = make_rows(0, 60).with_columns(_typical=pl.col("_expected")), node(kind), setting(protocol)
    state = stage.fit(rows.drop_nulls("correct"), common) if stage.family.has("fit") else {}
    for column in stage.transform(rows, state, common):
        assert stage.transform(rows, state, common, [column.name]).equals(column.to_frame())
