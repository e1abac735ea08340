from unittest.mock import patch

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp

from benchmarks.item_flags import Form, analysed, differences
from pipeline.latent import item_prior
from pipeline.latent.curves import NO_GUESSING, Responses, blocks, thresholds
from pipeline.latent.marginal import GRID, fit_curves


def responses_of(credit, pass_mark=1):
    student, question = np.indices(credit.shape).reshape(2, -1)
    return Responses.of(student, question, credit.ravel() >= pass_mark, credit.shape[1], credit.ravel())


def test_with_a_flat_prior_it_finds_the_maximum_of_a_plain_marginal_likelihood(monkeypatch):
    monkeypatch.setattr(item_prior, "_USUAL", np.full(3, 100.0))
    monkeypatch.setattr(item_prior, "_USUAL_COUNT", np.full(3, 1e9))
    rng = np.random.default_rng(0)
    sheet = Form.drawn(rng, 6).sheet(rng, rng.normal(size=500))
    patterns, counts = np.unique(sheet, axis=0, return_counts=True)

    def misfit(values):
        logit = values[:6, None] + values[6:, None] * GRID
        return -counts @ logsumexp(
            patterns @ log_expit(logit) + (1 - patterns) @ log_expit(-logit) - GRID**2 / 2, axis=1
        )

    best = minimize(misfit, np.repeat([0.0, 1.0], 6))
    table = analysed(sheet, guess=0).evidence.table
    np.testing.assert_allclose(table["discrimination"], best.x[6:], atol=0.03)
    np.testing.assert_allclose(table["difficulty"], -best.x[:6] / best.x[6:], atol=0.02)
    np.testing.assert_allclose(table["discrimination_error"], np.diag(best.hess_inv)[6:] ** 0.5, rtol=0.25)


def test_slopes_are_the_derivatives_of_the_chances():
    rng = np.random.default_rng(0)
    responses = responses_of(rng.integers(0, [2, 3, 5, 5], (60, 4)) / [1, 2, 4, 4], pass_mark=0.5)
    assert responses.levels.tolist() == [2, 3, 5, 5] and responses.right_from.tolist() == [1, 1, 2, 2]
    params = rng.normal(0, 0.5, (4, 6))
    for parameter, nudge in enumerate(1e-6 * np.eye(6)):
        for block, moved in zip(blocks(params, responses, GRID), blocks(params + nudge, responses, GRID), strict=True):
            np.testing.assert_allclose(block.chance.sum(axis=1), 1)
            slope = block.slopes[..., parameter] if parameter < block.slopes.shape[3] else 0
            np.testing.assert_allclose((moved.chance - block.chance) / 1e-6, slope, atol=1e-4)


def test_partial_credit_recovers_its_thresholds_and_measures_better_than_pass_or_fail():
    rng = np.random.default_rng(0)
    ability, cuts = rng.normal(size=800), np.array([-1.0, 0.2, 1.4])
    credit = ((ability[:, None] + rng.logistic(size=(800, 8)) / 1.5)[..., None] > cuts).mean(axis=2)
    fit, coarse = fit_curves(responses_of(credit)), fit_curves(responses_of(np.floor(credit)))
    found = [thresholds(row, 3, 4) for row in fit.params]
    np.testing.assert_allclose(np.mean(found, axis=0), cuts, atol=0.12)
    assert fit.params[:, 1].mean() == pytest.approx(1.5, abs=0.12) and (fit.params[:, 2] == pytest.approx(NO_GUESSING))
    assert np.std(fit.scores()[0] - ability) < 0.75 * np.std(coarse.scores()[0] - ability)


def test_fine_scores_are_merged_without_crossing_the_pass_mark():
    credit = np.random.default_rng(0).random((200, 3))
    responses = responses_of(credit, pass_mark=0.63)
    assert responses.levels.max() <= 11
    assert ((responses.level >= responses.right_from[responses.question]) == (credit.ravel() >= 0.63)).all()


@pytest.mark.parametrize("guess", [0, 0.25])
def test_guessing_is_fitted_and_errors_cover_the_truth(guess):
    rng, misses = np.random.default_rng(0), []
    for _ in range(4):
        form = Form.drawn(rng, 25, guess)
        table = analysed(form.sheet(rng, rng.normal(size=1000))).evidence.table
        assert table["guess"].mean() == pytest.approx(guess, abs=0.06)
        misses += [(table["difficulty"] - form.b) / table["difficulty_error"]]
        misses += [(table["discrimination"] - form.a) / table["discrimination_error"]]
    assert 0.88 < np.mean(np.abs(misses) < 1.96) < 0.995


def test_a_hard_test_is_not_taken_for_guessing():
    rng = np.random.default_rng(0)
    form = Form(np.full(20, 1.2), rng.uniform(2.1, 3, 20))
    table = analysed(form.sheet(rng, rng.normal(size=200))).evidence.table
    assert table["guess"].max() < 0.03 and 2 < table["difficulty"].median() < 3.2


@pytest.mark.parametrize(
    "sheet", [[[1]], [[1, 1], [1, 1]], [[0, 0, 0]], [[1, -1], [-1, 0]], [[1, 0, -1]] * 40, [[1] * 30, [0] * 30] * 20]
)
def test_degenerate_sheets_give_finite_parameters(sheet):
    analysis = analysed(np.array(sheet, np.int8))
    assert np.isfinite(analysis.evidence.table["difficulty", "discrimination", "difficulty_error"].to_numpy()).all()
    assert np.isfinite(analysis.tables["students"]["ability", "error"].to_numpy()).all()


def test_a_weaker_group_is_not_dif_but_a_harder_question_is():
    any_false, each_false, _ = differences(12, 600, impact=1)
    assert any_false < 0.2 and 0.01 < each_false < 0.08
    any_false, _, caught = differences(5, 1000, impact=1, gap=1.2)
    assert any_false < 0.3 and caught >= 0.9


def test_extrapolating_reaches_plain_ems_answer_in_fewer_rounds():
    rng = np.random.default_rng(0)
    responses = responses_of(Form.drawn(rng, 4).sheet(rng, rng.normal(size=2000)))

    def fitted(**settings):
        with patch.multiple("pipeline.latent.marginal", **settings):
            return fit_curves(responses, 0.2).params

    exact = fitted(_MOST_AHEAD=0, _SETTLED=1e-5)
    quick, plain = (abs(fitted(_MOST_AHEAD=ahead, _MOST_ROUNDS=20) - exact).max() for ahead in (8, 0))
    assert quick < min(0.03, plain / 2)
