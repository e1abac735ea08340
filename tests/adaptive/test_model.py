import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import ndtr

from pipeline.adaptive.bank import Bank, load_arrays
from pipeline.errors import UserError
from pipeline.latent import topics
from pipeline.latent.belief import Belief
from pipeline.latent.factors import Sites
from pipeline.latent.links import Curve, match_moments

GRID = np.linspace(-8, 8, 4001)
FIRST = np.zeros(1, int)


@pytest.mark.parametrize(("mean", "variance", "correct"), [(0.3, 1.5, 1), (-0.5, 0.4, 0), (2.0, 2.0, 0), (1.0, 0.2, 1)])
def test_one_answer_matches_quadrature(mean, variance, correct):
    probit = mean + np.sqrt(variance) * GRID
    prior, chance = np.exp(-(GRID**2) / 2), 0.2 + 0.8 * ndtr(probit)
    posterior = prior * (chance if correct else 1 - chance)
    centre = np.average(probit, weights=posterior)
    curve = Curve.at(np.array(mean), np.array(variance), 0.2)
    shift, shrink = match_moments(np.array(mean), np.array(variance), np.array(2 * correct - 1), 0.2)
    assert curve.chance == pytest.approx(np.average(chance, weights=prior))
    assert mean + shift * variance == pytest.approx(centre)
    assert variance - shrink * variance**2 == pytest.approx(np.average((probit - centre) ** 2, weights=posterior))


def test_calibration_recovers_the_questions(bank, school):
    assert np.corrcoef(bank.model.easiness[:59], school["easiness"][:59])[0, 1] > 0.95
    assert np.corrcoef(bank.model.loadings[:59, 0], school["slope"][:59])[0, 1] > 0.7
    shared = bank.model.loadings[:59, 1:] @ bank.model.loadings[:59, 1:].T
    same = np.arange(59)[:, None] % 3 == np.arange(59) % 3
    assert shared[same].mean() > 0.1 > 0 > shared[~same].mean()


def test_running_tables_match_the_gaussian(bank):
    belief, rng = Belief(bank.model, 3), np.random.default_rng(0)
    for question in range(20):
        students = np.arange(question % 3 + 1)
        belief.absorb(students, np.full(len(students), question), rng.integers(0, 2, len(students)))
    np.testing.assert_allclose(belief.probit, bank.model.easiness + belief.mean @ bank.model.loadings.T, atol=1e-4)
    variance = np.einsum("qd,sde,qe->sq", bank.model.loadings, belief.covariance, bank.model.loadings)
    np.testing.assert_allclose(belief.variance, variance, atol=1e-4)


def test_settled_sites_match_importance_sampling(bank):
    model, rng = bank.model, np.random.default_rng(0)
    asked, signs = np.arange(12), np.where(rng.random(12) < 0.6, 1, -1)
    draws = rng.normal(size=(100_000, model.loadings.shape[1]))
    chance = Curve.at(model.easiness[asked] + draws @ model.loadings[asked].T, 0, model.guess[asked]).chance
    exact = np.average(draws, axis=0, weights=np.where(signs > 0, chance, 1 - chance).prod(axis=1))
    np.testing.assert_allclose(Sites(asked[None], signs[None]).settle(model, 20)[0], exact, atol=0.06)


@pytest.mark.parametrize("answers", [3, 9])
def test_sites_give_the_plain_posterior_with_fewer_or_more_answers_than_dimensions(answers):
    rng, sites = np.random.default_rng(0), Sites(np.zeros((1, answers), int), np.ones((1, answers)))
    loadings = rng.normal(size=(answers, 5))
    sites.precision[0, 1:], sites.pull[0, 1:] = rng.random((2, answers - 1))
    plain = np.linalg.inv(np.eye(5) + loadings.T @ np.diag(sites.precision[0]) @ loadings)
    (mean,), (covariance,) = sites.students(loadings[None])
    np.testing.assert_allclose(covariance, plain, atol=1e-6)
    np.testing.assert_allclose(mean, plain @ loadings.T @ sites.pull[0], atol=1e-6)


def test_topics_average_out_to_each_questions_own_curve(bank):
    model, ability = bank.model, np.array([-1.5, 0.0, 1.0])
    probit, variance = (
        model.easiness[:, None] + model.loadings[:, :1] * ability,
        (model.loadings[:, 1:] ** 2).sum(axis=1),
    )
    assert variance.mean() > 0.05
    averaged = Curve.at(probit, variance[:, None], model.guess[:, None]).chance
    np.testing.assert_allclose(averaged, bank.chance(np.arange(len(bank)), ability), atol=0.011)


def test_expected_gain_tracks_the_gain_from_trying_both_answers(bank):
    questions, start = np.arange(40), Belief(bank.model, 1)
    before, gains = start.curve(0, questions).chance, np.zeros(40)
    for question in questions:
        for correct, chance in ((1, before[question]), (0, 1 - before[question])):
            belief = Belief(bank.model, 1)
            belief.absorb(FIRST, np.array([question]), np.array([correct]))
            gains[question] += chance * np.delete((belief.curve(0, questions).chance - before) ** 2, question).sum()
    assert np.corrcoef(start.expected_gain(0, questions, own=0), gains)[0, 1] > 0.97


def test_sampled_landmarks_still_find_the_quizzes(monkeypatch):
    monkeypatch.setattr(topics, "_LANDMARKS", 30)
    quiz = np.arange(60) // 20
    attempts = csr_array((np.random.default_rng(0).random((50, 3)) < 0.4)[:, quiz].astype(float))
    directions = topics.topic_directions(attempts, csr_array((60, 0)), 8)
    assert ((directions @ directions.T > 0) == (quiz[:, None] == quiz)).all()


def test_unknown_questions_are_average_and_thin(bank):
    chosen = bank.select(["7", "new"])
    assert chosen.difficulty.tolist() == [bank.difficulty[7], np.median(bank.difficulty)]
    assert chosen.thin.tolist() == [False, True]
    assert chosen.members[0].tolist() == [0]


def test_a_bank_file_round_trips_and_bad_ones_are_named(bank, tmp_path):
    path = tmp_path / "bank.npz"
    bank.save(path)
    np.testing.assert_equal(Bank.load(path).arrays(), bank.arrays())
    np.savez(path, **load_arrays(path), version=3)
    with pytest.raises(UserError, match="format 3"):
        Bank.load(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="damaged"):
        Bank.load(path)
