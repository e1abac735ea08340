import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from pipeline.data.catalog import Catalog
from pipeline.report.holdout import Holdout
from pipeline.report.importance import importance
from pipeline.report.slices import SMALLEST_GROUP, Slicer, history_lengths

ROWS_EACH = 12
# The subject lists are [Maths, Algebra], [Maths, Algebra, Shape] and [Maths, Rare].
CATALOG = Catalog(
    ids={"gender": pl.Series(list("abcdefghijklmnopqrst"))},
    tag_starts=np.array([0, 2, 5, 7]),
    tag_subjects=np.array([0, 1, 0, 1, 2, 0, 3]),
    question_tags=np.array([0, 1, 2]),
    parents=np.array([-1, 0, 0, 0]),
    subject_names=pl.Series(["Maths", "Algebra", "Shape", "Rare"]),
    calendar=True,
)


def holdout_of(students):
    random, size = np.random.default_rng(0), students * ROWS_EACH
    logits = {f"logit:{name}": random.normal(size=size) for name in ("chosen", "rasch")}
    correct = random.integers(2, size=size, dtype=np.int8)
    return Holdout(pl.DataFrame({"student": np.arange(size) // ROWS_EACH, "correct": correct, **logits}))


def per_row(values, sizes):
    return pl.Series(values).gather(np.repeat(np.arange(len(sizes)), np.multiply(sizes, ROWS_EACH)))


def genders(sizes):
    answers = pl.DataFrame({"gender": per_row(range(len(sizes)), sizes)})
    found = Slicer(holdout_of(sum(sizes))).by_group(answers, CATALOG)["Gender"]
    return {part.label: part.students for part in found}


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ([30, 10], {"a": 30, "b": 10}),
        ([30, 20, 6, 6], {"a": 30, "b": 20, "all others": 12}),
        ([30, 20, 1], {"a": 30, "all others": 21}),
        ([30, 9], {}),
        ([9], {}),
    ],
)
def test_small_groups_are_neither_shown_nor_left_as_a_remainder(sizes, shown):
    assert genders(sizes) == shown


def test_any_grouping_shows_everyone_or_no_one():
    random = np.random.default_rng(0)
    for _ in range(20):
        sizes = random.integers(1, 25, random.integers(1, 20)).tolist()
        shown = genders(sizes).values()
        assert sum(shown) in (0, sum(sizes))
        assert all(students >= SMALLEST_GROUP for students in shown)


def test_a_small_age_band_joins_its_neighbour():
    years = per_row([9.5, 12.0, 13.5, 30.0, None, 1900.0], [15, 2, 12, 1, 6, 5])
    answers = pl.DataFrame({"time": years * 365.25 * 86_400, "birth": 0.0})
    found = Slicer(holdout_of(41)).by_group(answers, CATALOG)["Age"]
    assert [(part.label, part.students) for part in found] == [("4 to 10", 15), ("11 or more", 15), ("not given", 11)]


def test_subjects_are_scored_on_their_own_rows():
    holdout, tags = holdout_of(50), per_row([0, 1, 2], [25, 20, 5])
    found = Slicer(holdout).by_subject(tags, CATALOG)
    assert [(part.label, part.students) for part in found] == [("Algebra", 45), ("Shape", 20)]
    rows = holdout.rows.filter(tags == 1)
    y, p, rasch = rows["correct"], expit(rows["logit:chosen"]), expit(rows["logit:rasch"])
    shape = found[1]
    assert (shape.answers, shape.right, shape.log_loss, shape.auc, shape.bias.value, shape.gain.value) == pytest.approx(
        (len(y), y.mean(), log_loss(y, p), roc_auc_score(y, p), (p - y).mean(), log_loss(y, rasch) - log_loss(y, p))
    )


def test_answers_with_no_subject_count_in_none():
    found = Slicer(holdout_of(30)).by_subject(per_row([0, None], [20, 10]), CATALOG)
    assert {part.label: part.students for part in found} == {"Maths": 20, "Algebra": 20}


def test_history_lengths_match_counting():
    random = np.random.default_rng(0)
    student, step = np.array(sorted(random.integers(8, size=(200, 2)).tolist()), np.int32).T
    visible, at = random.random(200) < 0.7, np.arange(0, 200, 3)
    earlier = [((student == student[row]) & (step < step[row])).sum() for row in at]
    assert history_lengths(student, step, at, None).tolist() == earlier
    assert history_lengths(student, step, at, visible).tolist() == [visible[student == student[i]].sum() for i in at]


def test_importance_is_averaged_over_fits_and_summed_by_family():
    fits = [{"x": 0.5, "y@": 0.5, "z": 0.0}, {"x": 0.25, "y@": 0.0, "w": 0.75}, {"x": 0.0}]
    found = importance(fits, {"x": "one", "w": "one", "z": "unused", "y@0": "two", "y@1": "two"})
    assert dict(found.features) == {"x": 0.375, "w": 0.375, "y@": 0.25}
    assert found.families == [("one", 0.75), ("two", 0.25)]
