import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from pipeline.intervals import Resampler
from pipeline.report import curves
from pipeline.report.holdout import Holdout
from pipeline.training.metrics import correctness_scores


def classroom(students, seed=0, rows_each=20):
    """Both models miss part of each student's ability, so a student's errors go together. Model b has many ties."""
    random = np.random.default_rng(seed)
    student = np.repeat(np.arange(students), random.integers(1, 2 * rows_each, students))
    easiness, ability = random.normal(0.5, 1, len(student)), random.normal(0, 1.5, students)[student]
    correct = (random.random(len(student)) < expit(easiness + ability)).astype(np.int8)
    logits = {"logit:a": easiness + ability / 2, "logit:b": easiness.round()}
    return Holdout(pl.DataFrame({"student": student, "correct": correct, **logits}))


def slow_scores(holdout, model, drawn):
    """The metrics of a log built from the rows of each drawn student."""
    starts = np.searchsorted(holdout.rows["student"].to_numpy(), np.arange(drawn.max() + 2))
    rows = np.concatenate([np.arange(starts[student], starts[student + 1]) for student in drawn])
    return correctness_scores(holdout.y[rows], holdout.logits(model)[rows])


@pytest.mark.parametrize("model", ["a", "b"])
def test_each_resample_equals_rebuilding_the_rows(model):
    holdout = classroom(80)
    scores, resampler = holdout.scores("correct", model), holdout.resampler
    pool_of = resampler.pool[np.unique(resampler.student, return_index=True)[1]]
    assert scores["auc"].value == pytest.approx(roc_auc_score(holdout.y, holdout.logits(model)))
    for number in range(40):
        drawn = np.repeat(np.arange(80), resampler.weights[number, pool_of].astype(int))
        assert len(drawn) == 80
        for metric, expected in slow_scores(holdout, model, drawn).items():
            slack = scores["auc"].draws.std() / 4 if metric == "auc" else 1e-9
            assert scores[metric].draws[number] == pytest.approx(expected, abs=slack)


@pytest.mark.parametrize(("students", "rows_each"), [(150, 20), (1500, 5)])
def test_intervals_match_a_plain_bootstrap(students, rows_each):
    holdout, random = classroom(students, rows_each=rows_each), np.random.default_rng(1)
    draws = [random.integers(students, size=students) for _ in range(400)]
    slow = {model: pl.DataFrame([slow_scores(holdout, model, drawn) for drawn in draws]) for model in "ab"}
    fast = {model: holdout.scores("correct", model) for model in "ab"}
    for metric in ("log_loss", "auc", "accuracy"):
        paired = fast["a"][metric] - fast["b"][metric], slow["a"][metric] - slow["b"][metric]
        for estimate, values in ((fast["a"][metric], slow["a"][metric]), paired):
            low, high = np.quantile(values, [0.025, 0.975])
            assert estimate.interval == pytest.approx((low, high), abs=(high - low) / 8)


@pytest.mark.parametrize("students", [6, 40])
def test_intervals_cover_the_truth_though_rows_are_not_independent(students):
    random, student = np.random.default_rng(0), np.repeat(np.arange(students), 30)
    resampler = Resampler.of(student)
    samples = (random.normal(size=students)[student] + random.normal(size=len(student)) for _ in range(500))
    assert 0.9 < np.mean([resampler.mean(values).sign == 0 for values in samples]) < 0.98


def test_few_students_give_a_value_but_no_interval():
    estimate = classroom(4).scores("correct", "a")["log_loss"]
    assert estimate.value > 0
    assert (estimate.interval, estimate.sign) == (None, 0)


def test_one_class_has_no_auc_or_roc():
    holdout = Holdout(classroom(20).rows.filter(correct=1))
    estimate = holdout.scores("correct", "a")["auc"]
    assert (estimate.value, estimate.interval, len(curves.roc(holdout, "a")[0])) == (None, None, 0)


@pytest.mark.parametrize("model", ["a", "b"])
def test_the_roc_curve_encloses_the_auc(model):
    holdout = classroom(100)
    x, y = curves.roc(holdout, model)
    assert (x[-1], y[-1]) == (1, 1)
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(holdout.y, holdout.logits(model)), abs=2e-3)


def test_calibration_shows_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(size=30_000)
    columns = {"student": np.arange(30_000) // 10, "correct": (random.random(30_000) < expit(logits)).astype(np.int8)}
    holdout = Holdout(pl.DataFrame(columns | {"logit:true": logits, "logit:bold": 3 * logits}))
    predicted, right, _, _ = curves.calibration(holdout, "true")
    assert np.abs(predicted - right).max() < 0.03
    predicted, _, _, high = curves.calibration(holdout, "bold")
    assert high[-1] < predicted[-1] - 0.1
