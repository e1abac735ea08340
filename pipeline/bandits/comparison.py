"""Which action is better, by how much, and whether missing outcomes could explain it."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pipeline.bandits.checks import STUDENTS_PER_CONTEXT, against_the_rest, overlap
from pipeline.bandits.regression import Regression, curved_terms
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.intervals import FEWEST_STUDENTS, Wald

# The verdict may be wrong one time in 20. This share of that goes to the actions, and the rest to personalising.
ACTIONS_SHARE = 0.8
_SELECTED_ABOVE = 2.5


@dataclass(frozen=True)
class Arm:
    """One action. `credit` is the mean if everyone had it, and `missing` is the weighted share of credit left blank."""

    name: str
    assigned: int
    without_outcome: int
    missing: float
    students: float
    credit: Wald

    @property
    def bounds(self) -> tuple[float, float]:
        """The mean if every blank was worth nothing, and if every blank was worth full credit."""
        low = np.nan_to_num(self.credit.value) * (1 - self.missing)
        return low, low + self.missing


@dataclass(frozen=True)
class Pair:
    """Two actions, the leader first. `comparisons` widens the interval to hold for every pair at once.

    `survives_adjusting` says whether the lead also holds under `_fullest_adjustment`, in a log that calls for it.
    """

    first: Arm
    second: Arm
    difference: Wald
    comparisons: float
    survives_adjusting: bool

    @property
    def interval(self) -> tuple[float, float]:
        return self.difference.interval(self.comparisons)

    @property
    def bounds(self) -> tuple[float, float]:
        return self.first.bounds[0] - self.second.bounds[1], self.first.bounds[1] - self.second.bounds[0]

    @property
    def apparent(self) -> bool:
        return self.interval[0] > 1e-9 and min(self.first.students, self.second.students) > FEWEST_STUDENTS - 0.5

    @property
    def survives_missing(self) -> bool:
        """Whether the lead holds if the blanks that one action has beyond the other's all count against it."""
        ratio = (1 - self.first.missing) / (1 - self.second.missing)
        lost = max(self.first.credit.value * (1 - ratio), (1 - self.second.credit.value) * (1 - 1 / ratio))
        return self.interval[0] > lost

    @property
    def clear(self) -> bool:
        return self.apparent and self.survives_missing and self.survives_adjusting


def compare(trial: Trial) -> tuple[list[Arm], list[Pair]]:
    """Every action, the best first, and every pair that the log can compare."""
    seen, each = trial.answered, np.eye(len(trial.actions))
    contexts = seen.covariates(unlisted=False)[0]
    fit = Regression(seen, contexts if contexts.shape[1] * STUDENTS_PER_CONTEXT <= seen.students else contexts[:, :0])
    arms = _arms(trial, [mean.within(0, 1) for mean in _estimates(fit, each)])
    order = np.argsort([-arm.credit.value for arm in arms], kind="stable")
    places = list(combinations(order, 2))
    contrasts, comparisons = np.array([each[i] - each[j] for i, j in places]), len(places) / ACTIONS_SHARE
    differences = stricter = _estimates(fit, contrasts)
    if seen.source == "estimated" or seen.unlisted.size:
        stricter = _estimates(Regression(seen, _fullest_adjustment(seen)), contrasts)
    return [arms[at] for at in order], [
        Pair(arms[i], arms[j], difference.within(-1, 1), comparisons, strict.interval(comparisons)[0] > 0)
        for (i, j), difference, strict in zip(places, differences, stricter, strict=True)
        if np.isfinite(difference.value)
    ]


def _estimates(fit: Regression, contrasts: Array) -> list[Wald]:
    reward = fit.trial.reward
    found = [each for (each,) in fit.differences(reward[:, None], contrasts)]
    if not np.isin(reward, (0, 1)).all():
        return found
    # A few students who all pass show no spread, which does not make passing certain.
    return [replace(each, error=max(each.error, 0.7 / max(each.students, 1))) for each in found]


def _arms(trial: Trial, means: list[Wald]) -> list[Arm]:
    blank, weight = np.isnan(trial.answers) @ trial.problem.shares, 1 / trial.probability
    arms = []
    for at, (name, students, mean) in enumerate(zip(trial.actions, overlap(trial), means, strict=True)):
        rows = trial.action == at
        missing = float(np.average(blank[rows], weights=weight[rows])) if rows.any() else 1.0
        arms.append(Arm(name, int(rows.sum()), int(np.isnan(trial.reward[rows]).sum()), missing, students, mean))
    return arms


def _fullest_adjustment(trial: Trial) -> Array:
    """The contexts, the unlisted columns, and as many of the curved terms that matter as there are students for.

    A term matters if it goes with the action or with the outcome, which is called double selection.
    """
    x, names = trial.covariates(unlisted=True)
    room = max(trial.students // STUDENTS_PER_CONTEXT - len(names), 0)
    fit, terms = Regression(trial, x), curved_terms(x, names)[0]
    left = fit.residuals(np.column_stack([trial.reward, terms]))
    left /= np.maximum(np.linalg.norm(left, axis=0), 1e-6)
    with_outcome = left[:, 0] @ left[:, 1:] * np.sqrt(len(trial))
    gaps = fit.differences(terms, against_the_rest(len(trial.actions)))
    with_action = [[gap.value / gap.error for gap in row] for row in gaps]
    strength = np.nan_to_num(np.abs([with_outcome, *with_action])).max(axis=0)
    kept = np.argsort(-strength)[: min(room, (strength > _SELECTED_ABOVE).sum())]
    return np.column_stack([x, terms[:, kept]])
