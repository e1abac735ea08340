"""Whether predictions still fit what happens.

Log loss alone cannot say: it rises whenever the questions set are nearer to a toss-up. Each signal here is zero for
a model whose chances are true, whatever the mix of students and questions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.intervals import FEWEST_STUDENTS, Wald, mean_and_error
from pipeline.training.metrics import losses

FEWEST_ANSWERS = 50
# A change smaller than this is no drift, however many answers show it. Bias is in chance, and the rest in log loss.
TOLERANCES = {"bias": 0.02, "overconfidence": 0.01, "questions": 0.01}
# Intervals hold for twice as many signals as there are, which leaves a 2.5% chance of a false alarm.
_COMPARISONS = 2 * len(TOLERANCES)
_FOLDS, _SMOOTHING = 5, 3.0


@dataclass(frozen=True)
class Scored:
    """Answers, and the logits predicted for them. `student` and `question` are codes."""

    correct: Array
    logit: Array
    student: Array
    question: Array

    def __getitem__(self, rows: Array) -> "Scored":
        return Scored(*(values[rows] for values in vars(self).values()))

    @property
    def residual(self) -> Array:
        return np.asarray(self.correct - expit(self.logit.astype(float)))

    @property
    def is_enough(self) -> bool:
        return len(self.correct) >= FEWEST_ANSWERS and len(np.unique(self.student)) >= FEWEST_STUDENTS


@dataclass(frozen=True)
class Signal:
    """How far a measure is from what was expected of it."""

    name: str
    change: Wald

    @property
    def interval(self) -> tuple[float, float]:
        return self.change.interval(_COMPARISONS)

    @property
    def size(self) -> float:
        return abs(self.change.value) if self.name == "bias" else self.change.value

    @property
    def alarming(self) -> bool:
        return self.size > max(self.change.margin(_COMPARISONS), TOLERANCES[self.name])


def signals(now: Scored, holdout: Scored | None, train_rows: int, times_asked: Array) -> list[Signal]:
    """`times_asked` counts the answers that the model holds to each row's question."""
    students, found = len(np.unique(now.student)), []
    for name, measure in (("bias", _bias), ("overconfidence", _overconfidence)):
        value, error = mean_and_error(measure(now), now.student)
        usual, doubt = _expected(
            None if holdout is None else mean_and_error(measure(holdout), holdout.student), train_rows
        )
        found.append(Signal(name, Wald(value - usual, float(np.hypot(error, doubt)), students)))
    gain, error = mean_and_error(_gain_by_question(now), now.student)
    # This much is lost to the sampling error of difficulties that were fitted on few answers, with no change at all.
    weight = expit(now.logit) * expit(-now.logit)
    usual = float(np.mean((times_asked > 0) * weight / (weight.mean() * times_asked + 1)) / 2)
    return [*found, Signal("questions", Wald(gain - usual, error, students))]


def _expected(holdout: tuple[float, float] | None, train_rows: int) -> tuple[float, float]:
    """A model is calibrated, so a signal should be near zero. The holdout refines that as far as its size allows."""
    prior = 0.01**2 + 1 / train_rows
    if holdout is None or not holdout[1] > 0:
        return 0.0, float(np.sqrt(prior))
    value, error = holdout
    trust = prior / (prior + error**2)
    return trust * value, float(np.sqrt(trust) * error)


def _bias(scored: Scored) -> Array:
    return scored.residual


def _overconfidence(scored: Scored) -> Array:
    """Each answer's log loss, less the loss that its own chance expects."""
    return np.asarray(-scored.residual * scored.logit)


def _gain_by_question(scored: Scored) -> Array:
    """What each answer's loss gains once its question's difficulty is corrected from other students' answers."""
    fold = np.unique(scored.student, return_inverse=True)[1] % _FOLDS
    questions, question = np.unique(scored.question, return_inverse=True)

    def of_others(values: Array) -> Array:
        sums = np.bincount(question * _FOLDS + fold, values, len(questions) * _FOLDS).reshape(-1, _FOLDS)
        return np.asarray(sums.sum(axis=1)[question] - sums[question, fold])

    weight = expit(scored.logit) * expit(-scored.logit)
    shift = np.clip(of_others(scored.residual) / (of_others(weight) + _SMOOTHING), -3, 3)
    return np.asarray(losses(scored.correct, scored.logit) - losses(scored.correct, scored.logit + shift))
