"""Values worked out independently, by quadrature and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from pipeline.bandits import Contexts, make_policy
from pipeline.bandits.policies.u_cpt import chance_correct
from pipeline.latent.links import mills, mills_and_curvature

MEAN, COVARIANCE, CONTEXT = np.array([0.3, -0.2]), np.array([[1, 0.3], [0.3, 0.5]]), [1, 2]
MU, SIGMA = [0.5, -1], [[0.8, 0.2], [0.2, 0.4]]
FIRST = np.zeros(1, int)


def primed(name, **params):
    policy = make_policy(name, actions=2, questions=1, features=2, students=10, **params)
    policy.mean[0, 0, 0], policy.covariance[0, 0, 0] = MEAN, COVARIANCE
    if name == "u_cpt":
        policy.root[0, 0, 0] = np.linalg.cholesky(COVARIANCE)
    return policy


def belief(policy):
    return policy.mean[0, 0, 0], policy.covariance[0, 0, 0][np.triu_indices(2)]


def test_mills_ratio_and_curvature():
    assert_allclose(mills(np.array([0.0, -1, -40])), [0.7978845608, 1.5251352762, 40.0249688472], atol=1e-10, rtol=0)
    assert_allclose(mills_and_curvature(np.array([0.0, -40]))[1], [2 / np.pi, 0.9993773316], atol=1e-10, rtol=0)


def test_curvature_stays_in_range_and_is_continuous_in_the_tails():
    z = np.concatenate([-np.logspace(12, -2, 200), np.logspace(-2, 12, 200)])
    slope, curvature = mills_and_curvature(z)
    assert np.isfinite(slope).all()
    assert ((curvature >= 0) & (curvature <= 1)).all()
    assert (np.diff(curvature) <= 1e-12).all()
    assert_allclose(*mills_and_curvature(np.array([-100.000001, -99.999999]))[1], atol=1e-10, rtol=0)


@pytest.mark.parametrize("name", ["cpt", "kg"])
@pytest.mark.parametrize(
    ("answer", "mean", "covariance"),
    [
        (1, [0.8795671, 0.2708983], [0.6819348, 0.0415720, 0.2900273]),
        (0, [-0.2403928, -0.6390691], [0.6913482, 0.0492204, 0.2962416]),
    ],
)
def test_moment_matching(name, answer, mean, covariance):
    policy = primed(name)
    logit, variance = policy.project(FIRST, Contexts.of(CONTEXT))
    assert ndtr(logit / np.sqrt(1 + variance))[0, 0, 0] == pytest.approx(0.4825108, abs=1e-7)
    policy.update(CONTEXT, 0, [answer])
    assert_allclose(np.concatenate(belief(policy)), mean + covariance, atol=1e-7)


def test_uncertain_context_probability():
    assert chance_correct(np.array([[[1.2, 0.3]]]), Contexts.of(MU, SIGMA))[0, 0] == pytest.approx(0.5778719, abs=1e-7)


@pytest.mark.parametrize(
    ("gauss_newton", "covariance"), [(False, [0.806422, 0.255094, 0.411523]), (True, [0.995373, 0.315366, 0.448972])]
)
def test_laplace_update(gauss_newton, covariance):
    policy = primed("u_cpt", gauss_newton=gauss_newton)
    policy.update(MU, 0, [1], SIGMA)
    assert_allclose(np.concatenate(belief(policy)), [0.351653, -0.371530, *covariance], atol=1e-6)


def test_laplace_update_with_an_exact_context_finds_the_mode():
    policy = primed("u_cpt")
    policy.update(CONTEXT, 0, [1])
    assert_allclose(belief(policy)[0], [0.735305, 0.153685], atol=1e-6)


def test_laplace_update_reaches_a_minimum_where_the_loss_is_not_convex():
    rng = np.random.default_rng(0)
    for _ in range(40):
        policy = make_policy("u_cpt", actions=2, questions=1, features=2, variance=50)
        policy.mean[0, 0, 0] = start = rng.normal(0, 3, 2)
        mu = rng.normal(0, 2, 2)
        policy.update(mu, 0, [1], SIGMA)
        points = policy.mean[0, 0, 0] + np.vstack([[0, 0], rng.normal(0, 0.01, (30, 2))])
        loss = ((points - start) ** 2).sum(axis=1) / 100 - np.log(
            chance_correct(points[None], Contexts.of(mu, SIGMA))[0]
        )
        assert loss[0] <= loss.min() + 1e-9


@pytest.mark.parametrize(
    ("predictive", "chance", "gradient"),
    [(False, [0.460172, 0.5], [0.194374, 0.204241]), (True, [0.482511, 0.5], [0.141736, 0.147914])],
)
def test_knowledge_gradient(predictive, chance, gradient):
    found = primed("kg", predictive=predictive).gradients(FIRST, Contexts.of(CONTEXT))
    assert_allclose(np.ravel(found), chance + gradient, atol=1e-6)
