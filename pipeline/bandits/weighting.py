"""Inverse-propensity and doubly robust estimates, for logs whose probabilities are known."""

from dataclasses import dataclass

import numpy as np

from pipeline.bandits.estimates import CURVE_POINTS, Curve, Outcome
from pipeline.bandits.policies import Recipe
from pipeline.bandits.policy import as_signs
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.intervals import Wald, resampled_counts

_DRAWS = 32
_FOLDS = 10
_RIDGE = 10.0
_RESAMPLES = 500
_STUDENTS_PER_POINT = 200


@dataclass(frozen=True)
class Weighted:
    """`ips` is self-normalised. `effective_students` is how many equally weighted students the weights are worth."""

    ips: Outcome
    doubly_robust: Outcome
    effective_students: float
    curve: Curve

    def as_json(self) -> dict[str, object]:
        return {
            "ips": self.ips.as_json(),
            "doubly_robust": self.doubly_robust.as_json(),
            "effective_sample_size": self.effective_students,
            "curve": self.curve.as_json(),
        }


def require_probabilities(trial: Trial) -> None:
    if trial.source == "unknown":
        raise UserError(
            "Inverse-propensity and doubly robust estimates need the probability of each logged action. "
            'Give it, or say that it was "uniform", or estimate it `within` strata.'
        )
    if trial.source == "uniform" and (reason := trial.why_not_uniform()):
        raise UserError(
            f"The log is said to be uniformly random, but {reason}. "
            "Give the logged probabilities, or estimate them within the groups in which actions were drawn."
        )


def weighted(trial: Trial, recipe: Recipe, seed: int = 0) -> Weighted:
    """Estimate the credit of a policy that chooses for each student in turn, having learned from all before them."""
    require_probabilities(trial)
    return weigh(trial, forward_chances(trial, recipe, seed), seed)


def forward_chances(trial: Trial, recipe: Recipe, seed: int) -> Array:
    """Each student's chance of each action under the policy, which has seen only those earlier in one random order.

    That makes the students' errors uncorrelated, so they can be resampled without training again. The policy learns
    from the logged action whatever it picks, so it is told that nobody is left to explore for.
    """
    policy = recipe.build(trial.problem, seed=seed)
    contexts, signs = policy.prepare(trial.contexts), as_signs(trial.answers, trial.problem)
    chances, only = np.empty(trial.possible.shape), np.zeros(1, int)
    for at in _order(trial, seed)[:, None]:
        student = contexts[at]
        chances[at] = policy.chances(student, 0, _DRAWS, trial.possible[at])
        policy.learn(only, student, trial.action[at], signs[at])
    return chances


def always(trial: Trial, action: int) -> Array:
    """The chances of a policy that gives `action` to everyone who could have had it, and others any action."""
    return np.where(trial.possible[:, [action]], np.eye(len(trial.actions))[action], _at_random(trial))


def weigh(trial: Trial, chances: Array, seed: int = 0) -> Weighted:
    """Estimate the credit of whatever gives each student these `chances` of each action."""
    order = _order(trial, seed)
    modelled = _modelled_reward(trial, order)
    terms = np.stack([_terms(trial, each, modelled) for each in (chances, _at_random(trial))], axis=-1)
    rng, flat = np.random.default_rng([seed, 1]), terms.reshape(len(trial), -1)
    counts = (resampled_counts(len(trial), rng) if draw else np.ones(len(trial)) for draw in range(_RESAMPLES + 1))
    weight, earned, robust = np.array([count @ flat for count in counts]).reshape(-1, 3, 2).transpose(1, 0, 2)
    effective = _effective(terms[:, 0, 0])
    ips = np.divide(earned, weight, out=np.full_like(earned, np.nan), where=weight > 0)
    parts = np.array_split(np.arange(len(trial)), np.clip(len(trial) // _STUDENTS_PER_POINT, 3, CURVE_POINTS))
    points = [Wald.of_mean(terms[order[part], 2, 0], _effective(terms[order[part], 0, 0])) for part in parts]
    curve = Curve([float(part.mean()) for part in parts], points)
    return Weighted(_outcome(ips, effective), _outcome(robust / len(trial), effective), effective, curve)


def _order(trial: Trial, seed: int) -> Array:
    return np.random.default_rng([seed, 2]).permutation(len(trial))


def _at_random(trial: Trial) -> Array:
    return np.asarray(trial.possible / trial.possible.sum(axis=1, keepdims=True))


def _terms(trial: Trial, chances: Array, modelled: Array) -> Array:
    """Each student's weight, weighted reward and doubly robust reward."""
    given = np.arange(len(trial)), trial.action
    weight = chances[given] / trial.probability
    robust = (chances * modelled).sum(axis=1) + weight * (trial.reward - modelled[given])
    return np.column_stack([weight, weight * trial.reward, robust])


def _modelled_reward(trial: Trial, order: Array) -> Array:
    """Each student's reward under each action, by a ridge regression on other students."""
    x, reward, actions = trial.contexts.with_intercept().mean, trial.reward, len(trial.actions)
    modelled = np.empty((len(trial), actions))
    for held in np.array_split(order, min(_FOLDS, len(trial))):
        rest = np.setdiff1d(order, held)
        mean = reward[rest].mean()
        common = _ridge(x[rest], reward[rest] - mean)
        residual = reward - mean - x @ common
        given = (rest[trial.action[rest] == action] for action in range(actions))
        modelled[held] = mean + x[held] @ np.column_stack([common + _ridge(x[rows], residual[rows]) for rows in given])
    return modelled.clip(0, 1)


def _ridge(x: Array, y: Array) -> Array:
    return np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y)


def _effective(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def _outcome(values: Array, students: float) -> Outcome:
    """`values` has the policy's credit and random's, first on the log itself and then on each resample."""
    credit, gain = (
        Wald(float(each[0]), float(np.nanstd(each[1:], ddof=1)) if students >= 2 else np.nan, students)
        for each in (values[:, 0], values[:, 0] - values[:, 1])
    )
    return Outcome(credit, gain)
