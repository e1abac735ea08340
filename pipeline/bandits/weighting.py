"""Inverse-propensity and doubly robust estimates, for logs whose probabilities are known."""

from dataclasses import dataclass

import numpy as np

from pipeline.bandits.estimates import CURVE_POINTS, Curve, Outcome
from pipeline.bandits.policies import Recipe
from pipeline.bandits.regression import effective_size
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.intervals import Wald, mean_and_error, resampled_counts

_DRAWS = 32
_FOLDS = 10
_RIDGE = 10.0
_RESAMPLES = 500
_STUDENTS_PER_POINT = 200


@dataclass(frozen=True)
class Weighted:
    """`ips` is self-normalised. `effective_students` is how many equally weighted students the weights are worth.

    `gain_over` holds the doubly robust gain over giving everyone each action.
    """

    ips: Outcome
    doubly_robust: Outcome
    effective_students: float
    curve: Curve
    gain_over: dict[str, Wald]

    def as_json(self) -> dict[str, object]:
        return {
            "ips": self.ips.as_json(),
            "doubly_robust": self.doubly_robust.as_json(),
            "effective_sample_size": self.effective_students,
            "curve": self.curve.as_json(),
            "gain_over": {name: gain.as_json() for name, gain in self.gain_over.items()},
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
    return weigh(trial.answered, forward_chances(trial.answered, recipe, seed), seed)


def forward_chances(trial: Trial, recipe: Recipe, seed: int) -> Array:
    """Each student's chance of each action under the policy, which has seen only those earlier in one random order.

    That makes the students' errors uncorrelated, so they can be resampled without training again. The policy learns
    from the logged action whatever it picks, so it is told that nobody is left to explore for.
    """
    policy = recipe.build(trial.problem, seed=seed)
    contexts, order = policy.prepare(trial.contexts), _order(trial, seed)
    chances, only = np.empty(trial.possible.shape), np.zeros(1, int)
    for rows in np.split(order[:, None], np.flatnonzero(np.diff(trial.student[order])) + 1):
        for at in rows:
            chances[at] = policy.chances(contexts[at], 0, _DRAWS, trial.possible[at])
        for at in rows:
            policy.learn(only, contexts[at], trial.action[at], trial.answers[at])
    return chances


def always(trial: Trial, action: int) -> Array:
    """The chances of a policy that gives `action` to everyone who could have had it, and others any action."""
    return np.where(trial.possible[:, [action]], np.eye(len(trial.actions))[action], _at_random(trial))


def weigh(trial: Trial, chances: Array, seed: int = 0) -> Weighted:
    """Estimate the credit of whatever gives each row these `chances` of each action. Every row needs an outcome."""
    order = _order(trial, seed)
    modelled = _modelled_reward(trial, order)
    terms = np.stack([_terms(trial, each, modelled) for each in (chances, _at_random(trial))], axis=-1)
    totals = trial.student_totals(np.column_stack([np.ones(len(trial)), terms.reshape(len(trial), -1)]))
    rng, students = np.random.default_rng([seed, 1]), trial.students
    counts = (resampled_counts(students, rng) if draw else np.ones(students) for draw in range(_RESAMPLES + 1))
    sums = np.array([count @ totals for count in counts])
    weight, earned, robust = sums[:, 1:].reshape(-1, 3, 2).transpose(1, 0, 2)
    ips, effective = earned / np.where(weight > 0, weight, np.nan), effective_size(totals[:, 1])
    gain_over = {}
    for at, name in enumerate(trial.actions):
        gap = terms[..., 0] - _terms(trial, always(trial, at), modelled)
        gain_over[name] = _mean(trial, gap[:, 2], np.abs(gap[:, 0])).within(-1, 1)
    outcomes = _outcome(ips, effective), _outcome(robust / sums[:, :1], effective)
    return Weighted(*outcomes, effective, _curve(trial, terms[..., 0], order), gain_over)


def _mean(trial: Trial, values: Array, weights: Array) -> Wald:
    return Wald(*mean_and_error(values, trial.student), effective_size(trial.student_totals(weights)))


def _curve(trial: Trial, terms: Array, order: Array) -> Curve:
    parts = np.array_split(np.arange(len(trial)), np.clip(len(trial) // _STUDENTS_PER_POINT, 3, CURVE_POINTS))
    points = [_mean(trial[rows], terms[rows, 2], terms[rows, 0]).within(0, 1) for rows in (order[at] for at in parts)]
    return Curve([float(part.mean()) * trial.students / len(trial) for part in parts], points)


def _order(trial: Trial, seed: int) -> Array:
    """The rows, with the students shuffled and each one's rows together."""
    place = np.argsort(np.random.default_rng([seed, 2]).permutation(trial.students))
    return np.argsort(place[trial.student], kind="stable")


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
    for students in np.array_split(np.array(list(dict.fromkeys(trial.student[order]))), min(_FOLDS, trial.students)):
        held = np.isin(trial.student, students)
        rest = np.flatnonzero(~held)
        mean = reward[rest].mean() if len(rest) else 0.5
        common = _ridge(x[rest], reward[rest] - mean)
        residual = reward - mean - x @ common
        given = (rest[trial.action[rest] == action] for action in range(actions))
        modelled[held] = mean + x[held] @ np.column_stack([common + _ridge(x[rows], residual[rows]) for rows in given])
    return modelled.clip(0, 1)


def _ridge(x: Array, y: Array) -> Array:
    return np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T @ y)


def _outcome(values: Array, students: float) -> Outcome:
    """`values` has the policy's credit and random's, first on the log itself and then on each resample."""
    credit, gain = (
        Wald(float(each[0]), float(np.nanstd(each[1:], ddof=1)) if students >= 2 else np.nan, students)
        for each in (values[:, 0], values[:, 0] - values[:, 1])
    )
    return Outcome(credit.within(0, 1), gain.within(-1, 1))
