"""SPARFA: sparse factor analysis of an assessment, which gives each student's concept knowledge.

P(correct) = link(loadings[question] . knowledge[student] + easiness[question]), with sparse non-negative loadings.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from pipeline.compiled import Array, in_threads
from pipeline.config.params import Settings
from pipeline.errors import UserError
from pipeline.latent.links import LINKS, Link

_STEPS_A_ROUND, _MEASURING_STEPS, _COORDINATE_PASSES = 3, 200, 4
_SETTLED = 1e-4
_EASINESS_PENALTY = 0.05
_SPARSITIES = (0.005, 0.015, 0.04, 0.07, 0.1)
_HELD_OUT = 0.15


class Knowledge(NamedTuple):
    """Each student's estimate on each concept, and its covariance."""

    mean: Array
    covariance: Array


class SparfaSettings(Settings):
    concepts: int = Field(3, ge=1, le=50)
    link: Literal["probit", "logit"] = "probit"
    sparsity: float | None = Field(None, ge=0, allow_inf_nan=False)
    """The L1 penalty on loadings. By default it is chosen on held-out answers."""
    ridge: float = Field(1e-4, ge=0, allow_inf_nan=False)
    """The L2 penalty on loadings."""
    precision: float = Field(1.0, gt=0, allow_inf_nan=False)
    """The L2 penalty on knowledge: one over its prior variance."""
    restarts: int = Field(3, ge=1, le=100)
    rounds: int = Field(60, ge=1, le=10_000)
    """The most alternations between students and questions."""
    seed: int = Field(0, ge=0)


@dataclass(frozen=True)
class Answers:
    """Answers as (student, question, sign) triples, seen from either side. `shape` counts `owner`s and `other`s."""

    owner: Array
    other: Array
    signs: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, student: Array, question: Array, correct: Array, questions: int | None = None) -> "Answers":
        student, question, correct = map(np.asarray, (student, question, correct))
        if not len(correct) or not np.isin(correct, (0, 1)).all():
            raise UserError("SPARFA needs at least one answer, and each must be 1 or 0.")
        return cls(student, question, 2.0 * correct - 1, (student.max() + 1, questions or question.max() + 1))

    def __getitem__(self, rows: Array) -> "Answers":
        return Answers(self.owner[rows], self.other[rows], self.signs[rows], self.shape)

    @cached_property
    def flipped(self) -> "Answers":
        return Answers(self.other, self.owner, self.signs, (self.shape[1], self.shape[0]))

    @cached_property
    def _pattern(self) -> tuple[Array, Array, Array]:
        order = np.argsort(self.owner, kind="stable")
        return order, self.other[order], np.searchsorted(self.owner[order], np.arange(self.shape[0] + 1))

    def margins(self, own: Array, fixed: Array) -> Array:
        return np.asarray(self.signs * np.einsum("nk,nk->n", own.take(self.owner, 0), fixed.take(self.other, 0)))

    def totals(self, weights: Array, fixed: Array) -> Array:
        """For each owner, the sum over its answers of weight x the other side's row."""
        order, columns, starts = self._pattern
        return np.asarray(csr_array((weights[order], columns, starts), shape=self.shape) @ fixed)

    def grams(self, weights: Array, fixed: Array) -> Array:
        """For each owner, the sum over its answers of weight x the outer product of the other side's row."""
        size = fixed.shape[1]
        return self.totals(weights, (fixed[:, :, None] * fixed[:, None]).reshape(-1, size**2)).reshape(-1, size, size)


@dataclass(frozen=True)
class Sparfa:
    """A fitted assessment. `objective` is its value after each round, and `settings` holds the sparsity used."""

    loadings: Array
    easiness: Array
    knowledge: Array
    objective: list[float]
    settings: SparfaSettings

    def measure(self, student: Array, question: Array, correct: Array) -> Knowledge:
        """The knowledge of any students, with its covariance from the Fisher information."""
        return self._measure(Answers.of(student, question, correct, len(self.easiness)))

    def _measure(self, answers: Answers) -> Knowledge:
        start = _with_ones(np.zeros((answers.shape[0], self.settings.concepts)))
        knowledge = _fit_students(answers, start, self._questions, self.settings, _MEASURING_STEPS)
        information = LINKS[self.settings.link].information(answers.margins(knowledge, self._questions))
        fisher = answers.grams(information, self.loadings) + self.settings.precision * np.eye(self.settings.concepts)
        return Knowledge(knowledge[:, :-1], np.linalg.inv(fisher))

    def predict(self, knowledge: Knowledge, student: Array, question: Array) -> Array:
        """The chance that each `student` answers `question` correctly, averaged over their uncertain knowledge."""
        loadings, link = self.loadings[question], LINKS[self.settings.link]
        logit = np.einsum("nk,nk->n", loadings, knowledge.mean[student]) + self.easiness[question]
        variance = np.einsum("ni,nij,nj->n", loadings, knowledge.covariance[student], loadings)
        return link.chance(logit / np.sqrt(1 + variance * (1 if self.settings.link == "probit" else np.pi / 8)))

    @property
    def _questions(self) -> Array:
        return np.column_stack([self.loadings, self.easiness])


def fit_sparfa(student: Array, question: Array, correct: Array, settings: SparfaSettings | None = None) -> Sparfa:
    """Fit SPARFA to answers whose students and questions are numbered from 0, keeping the best of several starts."""
    settings, answers = settings or SparfaSettings(), Answers.of(student, question, correct)
    rng = np.random.default_rng(settings.seed)
    if settings.sparsity is None:
        settings = settings.model_copy(update={"sparsity": _choose_sparsity(answers, settings, rng)})
    fits = in_threads(partial(_fit, answers, settings), rng.spawn(settings.restarts))
    return min(fits, key=lambda fit: fit.objective[-1])


def _choose_sparsity(answers: Answers, settings: SparfaSettings, rng: np.random.Generator) -> float:
    """The penalty with the best held-out likelihood, among multiples of the typical question's answer count."""
    held = rng.random(len(answers.signs)) < _HELD_OUT
    scale = len(held) / answers.shape[1] * np.sqrt(LINKS[settings.link].most_curved * settings.precision)
    if held.all() or not held.any():
        return float(scale * _SPARSITIES[-1])
    known, hidden = answers[~held], answers[held]

    def loss(trial: tuple[float, np.random.Generator]) -> float:
        share, start = trial
        fit = _fit(known, settings.model_copy(update={"sparsity": share * scale * (1 - _HELD_OUT)}), start)
        chance = fit.predict(fit._measure(known), hidden.owner, hidden.other)
        return float(-np.log(np.where(hidden.signs > 0, chance, 1 - chance) + 1e-12).mean())

    losses = in_threads(loss, zip(_SPARSITIES, rng.spawn(len(_SPARSITIES)), strict=True))
    return float(scale * _SPARSITIES[np.argmin(losses)])


def _fit(answers: Answers, settings: SparfaSettings, rng: np.random.Generator) -> Sparfa:
    link, concepts = LINKS[settings.link], settings.concepts
    students = _with_ones(np.zeros((answers.shape[0], concepts)))
    questions = np.column_stack(
        [rng.exponential(1 / concepts, (answers.shape[1], concepts)), np.zeros(answers.shape[1])]
    )
    l1 = np.array([settings.sparsity or 0.0] * concepts + [0.0])
    # The slight penalty on easiness keeps it finite for a question that everyone answers alike.
    l2 = np.array([settings.ridge] * concepts + [_EASINESS_PENALTY])
    lowest = np.array([0.0] * concepts + [-np.inf])
    objective: list[float] = []
    for _ in range(settings.rounds):
        students = _fit_students(answers, students, questions, settings, _STEPS_A_ROUND)
        questions = _descend(answers.flipped, questions, students, link, _Penalty(l1, l2, lowest), _STEPS_A_ROUND)
        penalties = (questions @ l1 + questions**2 @ l2 / 2).sum()
        penalties += settings.precision / 2 * (students[:, :-1] ** 2).sum()
        objective.append(float(penalties - link.log_chance(answers.margins(students, questions)).sum()))
        if len(objective) > 1 and objective[-2] - objective[-1] < _SETTLED * objective[-1]:
            break
    order = np.argsort(-questions[:, :-1].sum(axis=0), kind="stable")
    return Sparfa(questions[:, order], questions[:, -1], students[:, order], objective, settings)


def _fit_students(answers: Answers, start: Array, questions: Array, settings: SparfaSettings, steps: int) -> Array:
    # The last coordinate carries easiness, so it stays at 1.
    size = settings.concepts
    penalty = _Penalty(np.zeros(size + 1), np.full(size, settings.precision), np.full(size, -np.inf))
    return _descend(answers, start, questions, LINKS[settings.link], penalty, steps)


@dataclass(frozen=True)
class _Penalty:
    """Per-coordinate penalties. `lowest` bounds each coordinate that may move, and is 0 wherever there is an `l1`."""

    l1: Array
    l2: Array
    lowest: Array


def _descend(answers: Answers, start: Array, fixed: Array, link: Link, penalty: _Penalty, steps: int) -> Array:
    """Improve every row of `start` at once. Each step lowers a quadratic that lies above the loss, and so the loss."""
    curvature = answers.grams(np.full(len(answers.signs), link.most_curved), fixed)
    point, free = start.copy(), np.arange(len(penalty.lowest))
    for _ in range(steps):
        before = point.copy()
        pull = answers.totals(answers.signs * link.slope(answers.margins(point, fixed)), fixed) - penalty.l1
        for k in np.tile(free, _COORDINATE_PASSES):
            own = curvature[:, k, k]
            best = np.maximum((own * point[:, k] + pull[:, k]) / (own + penalty.l2[k] + 1e-12), penalty.lowest[k])
            pull -= curvature[:, k] * (best - point[:, k])[:, None]
            point[:, k] = best
        if np.abs(point - before).max() < _SETTLED:
            break
    return point


def _with_ones(knowledge: Array) -> Array:
    return np.column_stack([knowledge, np.ones(len(knowledge))])
