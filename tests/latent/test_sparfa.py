import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize

from benchmarks.bandits_sparfa import recovery
from pipeline.latent.links import LINKS
from pipeline.latent.sparfa import SparfaSettings, fit_sparfa

pytestmark = pytest.mark.parametrize("link", ["probit", "logit"])


def quiz(link, **settings):
    rng = np.random.default_rng(0)
    student, question = np.nonzero(rng.random((60, 12)) < 0.9)
    correct = rng.random(len(student)) < LINKS[link].chance(2 * rng.standard_normal((60, 2))[student, question % 2])
    correct[question == 0] = True
    answers = student, question, correct
    return fit_sparfa(*answers, SparfaSettings(link=link, concepts=2, sparsity=2, **settings)), answers


def test_planted_concepts_are_recovered(link):
    loadings, knowledge = recovery(link, seed=0, students=200)
    assert loadings > 0.9
    assert knowledge > 0.8


def test_objective_falls_and_loadings_are_sparse_and_not_negative(link):
    fit, _ = quiz(link)
    assert len(fit.objective) > 2
    assert (np.diff(fit.objective) <= 1e-9).all()
    assert fit.loadings.min() == 0
    assert 0.2 < (fit.loadings == 0).mean() < 0.8
    assert np.isfinite(fit.easiness).all()


def test_contexts_are_the_mode_with_the_inverse_fisher_information(link):
    fit, (student, question, correct) = quiz(link, precision=0.7)
    contexts, mine = fit.measure(student, question, correct), student == 3

    def chance(knowledge):
        return LINKS[link].chance(fit.loadings[question[mine]] @ knowledge + fit.easiness[question[mine]])

    def loss(knowledge):
        return 0.35 * knowledge @ knowledge - np.log(np.abs(1 - correct[mine] - chance(knowledge))).sum()

    mode = minimize(loss, np.zeros(2)).x
    slopes, p = approx_fprime(mode, chance), chance(mode)
    assert_allclose(contexts.mean[3], mode, atol=1e-3)
    assert_allclose(
        contexts.covariance[3], np.linalg.inv(0.7 * np.eye(2) + (slopes.T / (p - p * p)) @ slopes), atol=1e-3
    )


def test_a_student_with_one_answer_or_none_keeps_a_finite_covariance(link):
    contexts = quiz(link)[0].measure(np.array([1]), np.array([3]), np.array([1]))
    assert_allclose(contexts.covariance[0], np.eye(2))
    assert 0 < np.linalg.det(contexts.covariance[1]) < 1
