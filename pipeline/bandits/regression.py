"""Comparing actions by least squares, with inverse-probability weights and standard errors by student."""

from itertools import combinations

import numpy as np

from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.intervals import Wald

_MOST_CURVED = 12
_TINY = 1e-9


class Regression:
    """The fit of any outcome on the actions and `covariates`, with an intercept for each stratum."""

    def __init__(self, trial: Trial, covariates: Array) -> None:
        self.trial, self.weight = trial, 1 / trial.probability
        self.given = np.eye(len(trial.actions))[trial.action]
        self.stratum_weight = np.bincount(trial.stratum, self.weight)[trial.stratum]
        self.design = self._within_strata(np.column_stack([self.given, covariates]))
        weighted = self.design * self.weight[:, None]
        values, vectors = np.linalg.eigh(self.design.T @ weighted / self.weight.sum())
        kept = vectors[:, values > _TINY]
        # Each coefficient is a weighted sum of the outcomes, and these are the weights.
        self.influence = weighted @ (kept / values[values > _TINY]) @ kept.T / self.weight.sum()
        self.leverage = (self.influence * self.design).sum(axis=1) + self.weight / self.stratum_weight

    def residuals(self, outcomes: Array) -> Array:
        """Of each column of `outcomes`."""
        return np.asarray(self._within_strata(outcomes) - self.design @ (self.influence.T @ outcomes))

    def differences(self, outcomes: Array, contrasts: Array) -> list[list[Wald]]:
        """For each row of weights on the actions, its estimate for each column of `outcomes`.

        Weights that sum to 0 give a difference between actions. Those that sum to 1 give a mean over all the students.
        """
        residuals, shares = self.residuals(outcomes), self.weight / self.weight.sum()
        freedom = max(len(outcomes) - self.leverage.sum(), 0)
        # One more residual, of the outcomes' own spread, keeps a perfect fit to a few students from being certain.
        pooled = ((residuals**2).sum(axis=0) + outcomes.var(axis=0)) / (freedom + 1)
        residuals /= np.sqrt(np.maximum(1 - self.leverage, _TINY))[:, None]
        found = []
        for contrast in contrasts:
            level = contrast.sum() * shares
            rows = level + self.influence[:, : len(contrast)] @ (contrast - level @ self.given)
            if not np.allclose(rows @ self.given, contrast, atol=1e-6):
                found.append([Wald(np.nan, np.nan, 0)] * outcomes.shape[1])
                continue
            by_student = self.trial.student_totals(rows[:, None] * residuals)
            clustered = (by_student**2).sum(axis=0) * self._few_clusters()
            errors = np.sqrt(np.maximum(clustered, pooled * (rows @ rows)))
            students = effective_size(self.trial.student_totals(rows**2)) * freedom / len(rows)
            values = (rows @ outcomes).tolist()
            found.append([Wald(value, error, students) for value, error in zip(values, errors.tolist(), strict=True)])
        return found

    def _few_clusters(self) -> float:
        students = self.trial.students
        return 1.0 if students == len(self.trial) else students / max(students - 1, 1)

    def _within_strata(self, columns: Array) -> Array:
        totals = np.zeros((self.trial.stratum.max() + 1, columns.shape[1]))
        np.add.at(totals, self.trial.stratum, columns * self.weight[:, None])
        return np.asarray(columns - totals[self.trial.stratum] / self.stratum_weight[:, None])


def effective_size(weights: Array) -> float:
    """How many equally weighted students these weights are worth."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def curved_terms(x: Array, names: list[str]) -> tuple[Array, list[str]]:
    """Squares, quartile steps and products of the columns, each with the names that it is made from."""
    terms: list[tuple[Array, str]] = []
    for column, name in zip(x.T, names, strict=True):
        if len(np.unique(column)) > 2:
            steps = (column > cut for cut in np.unique(np.quantile(column, [0.25, 0.5, 0.75])))
            terms += [(term, name) for term in (column**2, *steps)]
    for i, j in combinations(range(min(len(names), _MOST_CURVED)), 2):
        terms.append((x[:, i] * x[:, j], f"{names[i]} with {names[j]}"))
    terms = [(term, name) for term, name in terms if term.std() > _TINY]
    return np.column_stack([np.empty((len(x), 0)), *(term for term, _ in terms)]), [name for _, name in terms]
