import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.latent import _item_kernels as kernels
from pipeline.latent.choices import Trials, learn_keys
from pipeline.latent.design import Design, Slot, best_priors
from pipeline.latent.effects import fit_effects
from pipeline.latent.items import Items, ItemSettings, _Students, abilities, fit_items, inverses, predictive_logit
from pipeline.latent.online import run_filter
from pipeline.training.metrics import log_loss


def answers(chance, seed=0):
    student, question = (index.ravel() for index in np.indices(chance.shape))
    return student, question, (np.random.default_rng(seed).random(chance.size) < chance.ravel()).astype(np.int8)


def held_out_loss(chance, settings, subjects=None):
    student, question, correct = answers(chance)
    hidden = np.random.default_rng(1).random(len(correct)) < 0.2
    items = fit_items(student[~hidden], question[~hidden], correct[~hidden], chance.shape[1], settings, subjects)
    found = abilities(items, student, question, np.where(hidden, -1, correct))
    return log_loss(correct[hidden], predictive_logit(found.logit, found.variance, items.guess[question])[hidden])


def test_rasch_recovers_easiness_and_the_spread_of_ability():
    random = np.random.default_rng(0)
    ability, easiness = random.normal(0, 1.5, 600), random.normal(0, 1, 40)
    items = fit_items(*answers(expit(ability[:, None] + easiness)), 40, ItemSettings())
    assert np.corrcoef(items.easiness, easiness)[0, 1] > 0.98
    assert items.loadings.ravel() == pytest.approx(np.full(40, 1.5), abs=0.2)


def test_slopes_are_recovered():
    random = np.random.default_rng(0)
    slopes = random.uniform(0.3, 2, 40)
    items = fit_items(*answers(expit(random.normal(size=(800, 1)) * slopes)), 40, ItemSettings(slopes=True))
    assert np.corrcoef(items.loadings[:, 0], slopes)[0, 1] > 0.93


def test_guessing_helps_where_students_guess():
    random = np.random.default_rng(0)
    chance = 0.25 + 0.75 * expit(2.5 * random.normal(size=(1000, 1)) + random.normal(-1, 1.5, 60))
    plain, guessing = (held_out_loss(chance, ItemSettings(1, True, guess, 30)) for guess in (False, True))
    assert guessing < plain - 0.002


def test_dimensions_follow_the_subjects():
    random, subject = np.random.default_rng(0), np.arange(60) % 3
    chance = expit(random.normal(size=(300, 1)) + 1.3 * random.normal(size=(300, 3))[:, subject])
    subjects = csr_array(np.eye(3)[subject])
    one, several = (held_out_loss(chance, ItemSettings(dimensions, True), subjects) for dimensions in (1, 3))
    assert several < one - 0.04


def test_an_unanswered_question_takes_its_subjects_easiness():
    subject = np.arange(40) % 2
    chance = expit(np.random.default_rng(0).normal(size=(200, 1)) + np.where(subject, 1.5, -1.5))
    items = fit_items(*answers(chance), 40, ItemSettings(), csr_array(np.eye(2)[subject]))
    assert items.with_new(csr_array(np.eye(2))).easiness[-2:] == pytest.approx([-1.5, 1.5], abs=0.35)


@pytest.mark.parametrize("correct", [[], [1], [1] * 50, [0] * 50])
def test_degenerate_logs_give_finite_estimates(correct):
    rows = np.arange(len(correct))
    items = fit_items(rows // 5, rows % 5, np.array(correct), 5, ItemSettings(3, True, True, 40))
    assert np.isfinite(items.mean).all()
    assert np.abs(items.easiness).max() < 8


@pytest.mark.parametrize("size", [1, 4, 65])
def test_inverses_equal_numpys(size):
    roots = np.random.default_rng(size).normal(size=(5, size, 80)).astype(np.float32)
    matrices = roots @ roots.mT + np.eye(size, dtype=np.float32)
    assert inverses(matrices.copy()) == pytest.approx(np.linalg.inv(matrices), abs=1e-5)


def test_one_sweep_equals_the_dense_formulas():
    random, dims = np.random.default_rng(0), 3
    mean = np.column_stack([random.normal(0, 0.5, (7, dims + 1)), np.full(7, -30.0)])
    spread, prior = np.full_like(mean, 0.05), np.full(dims + 2, 0.5)
    student, question, correct = answers(np.full((9, 7), 0.5))
    information, pull = np.tile(np.eye(dims + 1) / 0.5, (7, 1, 1)), -mean[:, :-1] / 0.5
    loadings = mean[:, 1:-1]
    for own in correct.reshape(9, 7):
        p = expit(predictive_logit(mean[:, 0], (loadings**2).sum(axis=1) / 4 + 0.05))
        weight = p * (1 - p)
        covariance = np.linalg.inv((loadings.T * weight) @ loadings + (1 + 0.05 * weight.sum()) * np.eye(dims))
        ability = np.clip(covariance @ loadings.T @ (own - p), -1, 1)
        x, doubt = np.append(1, ability), np.pad(covariance, (1, 0))
        information += weight[:, None, None] * (np.outer(x, x) + doubt)
        pull += np.outer(own - p - weight * (loadings @ ability), x) - weight[:, None] * (mean[:, :-1] @ doubt)
    move = np.linalg.solve(information, pull[..., None])[..., 0]
    expected = mean[:, :-1] + move / np.maximum(np.abs(move).max(axis=1, keepdims=True), 1)
    totals, centre = np.zeros((1, 7, kernels.totals_width(dims)), np.float32), np.zeros_like(mean)
    centre[:, -1] = -30
    _Students(student, question, correct, dims).sweep(Items(mean, spread, np.empty(0)), totals)
    kernels.item_step(totals, 0, 7, centre, prior, mean, spread, np.zeros((dims + 5, totals.shape[2])))
    assert mean[:, :-1] == pytest.approx(expected, abs=1e-4)
    assert spread[:, :-1] == pytest.approx(np.einsum("qdd->qd", np.linalg.inv(information)), abs=1e-4)


def two_slots(seed):
    random = np.random.default_rng(seed)
    topic, table = random.integers(-1, 4, 40), random.random((4, 3)) * (random.random((4, 3)) < 0.6)
    design = Design.of([Slot.shared(np.zeros(40, int), np.ones(1)), Slot(topic, csr_array(table))])
    dense = np.column_stack([np.ones(40), np.vstack([table, np.zeros(3)])[topic]])
    return design, dense, random.integers(-1, 2, 40), random.normal(0, 0.5, 40)


@pytest.mark.parametrize("seed", range(4))
def test_effects_equal_the_posterior_mode(seed):
    design, dense, correct, offset = two_slots(seed)
    student, variances = np.arange(40) // 20, np.array([1.0, 0.4, 0.4, 0.4])
    shifts = fit_effects(student, correct, offset, design, variances[:2])
    for own in (student == 0, student == 1):
        seen = own & (correct >= 0)

        def objective(effects, seen=seen):
            return seen.sum() * log_loss(correct[seen], offset[seen] + dense[seen] @ effects) + effects**2 @ (
                0.5 / variances
            )

        assert shifts.mean[own].sum(axis=1) == pytest.approx(dense[own] @ minimize(objective, np.zeros(4)).x, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_filter_equals_a_plain_loop_with_ties(seed):
    design, dense, correct, offset = two_slots(seed)
    step, prior = np.sort(np.random.default_rng(seed).integers(0, 25, 40)), np.array([1.0, 0.4, 0.4, 0.4])
    dynamics = np.array([[1.0, 0, 0, 0, 0], [0.4, 0, 0, 0, 0]])
    shifts = run_filter(np.zeros(40), step, np.full(40, np.nan), correct, offset, design, dynamics)
    for row in range(40):
        mean, variance = np.zeros(4), prior
        for earlier in np.flatnonzero((step < step[row]) & (correct >= 0)):
            x, total = dense[earlier], dense[earlier] ** 2 @ variance
            p = expit((offset[earlier] + x @ mean) / np.sqrt(1 + np.pi / 8 * total))
            gain = x * variance / (1 + total * p * (1 - p))
            mean, variance = mean + gain * (correct[earlier] - p), variance - gain * x * variance * p * (1 - p)
        assert shifts.mean[row].sum() == pytest.approx(dense[row] @ mean, abs=1e-4)
        assert shifts.variance[row].sum() == pytest.approx(dense[row] ** 2 @ variance, abs=1e-4)


def test_the_filter_forgets_over_a_long_gap():
    design = Design.of([Slot.shared(np.zeros(6, int), np.ones(1))])
    rows, fading = (np.zeros(6), np.arange(6)), np.array([[1.0, 0, 0.5, 0, 0]])
    soon, late = (
        run_filter(*rows, np.array([0, 1, 2, 3, 4, gap]), np.ones(6), np.zeros(6), design, fading) for gap in (5, 1e7)
    )
    assert late.mean[5, 0] < soon.mean[5, 0] / 10
    assert late.variance[5, 0] > soon.variance[5, 0]


def test_priors_are_fitted_from_the_data():
    student, _, correct = answers(expit(np.random.default_rng(0).normal(0, 2, (400, 1)) + np.zeros(8)))
    design, steps = Design.of([Slot.shared(np.zeros(3200, int), np.ones(1))]), np.arange(3200) % 8

    def logits(logs):
        shifts = run_filter(
            student, steps, np.zeros(3200), correct, np.zeros(3200), design, np.array([[*np.exp(logs), 0, 0, 0, 0]])
        )
        return predictive_logit(shifts.mean[:, 0], shifts.variance[:, 0])

    assert 2 < np.exp(best_priors(logits, correct, np.log([0.3]), steps=20))[0] < 8


def test_keys_come_from_the_stated_column_or_from_right_answers():
    log = pl.DataFrame(
        {"question": [0, 0, 1, 2], "correct": [1, 0, 0, 0], "option": [2, 1, 1, 0], "key": [None, None, 3, None]}
    )
    assert learn_keys(log, 4).tolist() == [2, 3, -1, -1]
    assert learn_keys(log.drop("key"), 4).tolist() == [2, -1, -1, -1]


def test_a_wrong_answer_is_a_trial_of_each_distractor():
    trials = Trials.of(
        np.array([0, 1, 1]), np.array([1, 0, -1]), np.array([0, 2, -1]), np.array([0, 1, 1]), 3, np.array([2])
    )
    assert list(zip(trials.row, trials.item, trials.outcome, strict=True)) == [
        (0, 3, 1), (1, 4, 0), (1, 6, 1), (1, 7, 0), (2, 4, -1), (2, 5, -1), (2, 6, -1), (2, 7, -1),
    ]  # fmt: skip
