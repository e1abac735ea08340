"""What a test's answers say of each subject."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from pipeline.adaptive.bank import Bank
from pipeline.compiled import Array
from pipeline.latent.factors import Sites
from pipeline.latent.links import Curve

_SWEEPS = 20


@dataclass(frozen=True)
class Mastery:
    """The expected share of a subject's questions that the student would get right, with a 90% interval."""

    subject: str
    share: float
    low: float
    high: float
    asked: int


def subject_mastery(bank: Bank, answered: Array, correct: Array) -> list[Mastery]:
    """Every subject that has questions to ask, the most asked first."""
    sites, loadings = Sites(answered[None], 2 * correct[None] - 1), bank.model.loadings
    sites.settle(bank.model, _SWEEPS)
    (mean,), (covariance,) = sites.students(loadings[sites.question].astype(float))
    question, subject = bank.members[:, ~bank.withheld[bank.members[0]]]
    sizes = np.bincount(subject, minlength=len(bank.subjects))
    average = csr_array((1 / sizes[subject], (subject, question)), shape=(len(sizes), len(bank)))
    # Each question's probit is split into a part that moves with its subject's mean, and a remainder.
    direction = average @ loadings
    link = direction @ covariance
    link /= np.sqrt(np.maximum(np.vecdot(link, direction), 1e-12))[:, None]
    shared, guess = np.vecdot(loadings[question], link[subject]), bank.guess[question]
    probit, variance = (
        (bank.model.easiness + loadings @ mean)[question],
        np.vecdot(loadings @ covariance, loadings)[question],
    )
    ends = (Curve.at(probit + z * shared, np.maximum(variance - shared**2, 0), guess) for z in ndtri([0.05, 0.95]))
    curves = (Curve.at(probit, variance, guess), *ends)
    share, low, high = (np.bincount(subject, curve.chance / sizes[subject]) for curve in curves)
    asked = np.bincount(subject[np.isin(question, answered)], minlength=len(sizes))
    return [
        Mastery(str(bank.subjects[at]), float(share[at]), float(low[at]), float(high[at]), int(asked[at]))
        for at in np.argsort(-asked, kind="stable")
        if sizes[at]
    ]
