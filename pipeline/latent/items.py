"""One item response fitter, whose settings give Rasch, 2PL, guessing and several dimensions.

P(correct) = guess + (1 - guess) * sigmoid(easiness + loadings . ability), with standard normal abilities. Students
and items both keep Gaussian posteriors. An item's prior is a common mean plus the effects of its subjects, and the
means, the effects and their variances are all fitted from the data.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.compiled import Array, in_threads
from pipeline.latent import _item_kernels as kernels
from pipeline.latent.runs import bounds, parts, run_starts

_FIXED = 1e-9
_NO_GUESSING = -30.0
# A variance starts at its usual value, which goes on counting as this many observations. Tiny logs need that.
_PRIOR_COUNT = 2.0
_ITEMS_A_CALL = 8_000


@dataclass(frozen=True)
class ItemSettings:
    """The defaults give the Rasch model; `slopes` gives 2PL."""

    dimensions: int = 1
    slopes: bool = False
    guessing: bool = False
    sweeps: int = 12


@dataclass(frozen=True)
class Items:
    """Posterior means and variances, a row `[easiness, loadings..., guessing logit]` for each question.

    `prior` has the same columns: a row for each subject's effect, then the common mean, then the variance about them.
    """

    mean: Array
    spread: Array
    prior: Array

    @property
    def easiness(self) -> Array:
        return self.mean[:, 0]

    @property
    def loadings(self) -> Array:
        return self.mean[:, 1:-1]

    @cached_property
    def guess(self) -> Array:
        return np.asarray(expit(self.mean[:, -1]))

    def state(self) -> dict[str, Array]:
        """Arrays from which `Items(**state)` rebuilds this."""
        return {"mean": self.mean, "spread": self.spread, "prior": self.prior}

    def with_new(self, subjects: csr_array) -> "Items":
        """Append unseen questions, a row of `subjects` each, at their priors."""
        effects = self.prior[:-2]
        mean = self.prior[-2] + subjects[:, : len(effects)] @ effects
        spread = np.tile(self.prior[-1], (len(mean), 1))
        return Items(np.vstack([self.mean, mean]), np.vstack([self.spread, spread]), self.prior)


@dataclass(frozen=True)
class Abilities:
    """`mean` and `covariance` have an entry for each student, in order of appearance, and `owner` gives each row's.

    `logit` is each row's easiness + loadings . ability, estimated without the row's own answer; `variance` is its.
    """

    mean: Array
    covariance: Array
    owner: Array
    logit: Array
    variance: Array


def inverses(matrices: Array) -> Array:
    """Invert a stack of small positive definite matrices in place. LAPACK's cost for each call would dominate."""
    kernels.invert_each(matrices, np.empty(matrices.shape[1], matrices.dtype))
    return matrices


def predictive_logit(logit: Array, variance: Array, guess: Array | float = 0.0) -> Array:
    """The log odds of a right answer, once uncertainty and guessing are allowed for."""
    odds = np.exp(np.clip(logit / np.sqrt(1 + np.float32(np.pi / 8) * variance), -12, 12))
    return np.asarray(np.log((odds + guess) / (1 - guess)), np.float32)


class _Students:
    """The posteriors of students whose answers are grouped together."""

    def __init__(self, student: Array, question: Array, correct: Array, dimensions: int) -> None:
        self.starts, self.axes = run_starts(student), (0,) * dimensions
        self.question, self.correct = np.array(question, np.int32), np.array(correct, np.int8)
        self.mean = np.zeros((len(self.starts) - 1, dimensions))
        self.covariance = np.tile(np.eye(dimensions) / 4, (len(self.mean), 1, 1))
        self.parts = parts(self.starts)

    def run(self, kernel: Callable[..., None], terms: Array, part: slice, *outputs: Array) -> None:
        """Call a kernel with the part's answers and posteriors, scratch space, and `outputs`."""
        starts, dims = bounds(self.starts, part), len(self.axes)
        scores = np.empty((np.diff(starts).max(initial=0), 3), np.float32)
        scratch = (scores, *np.zeros((2, dims * (dims + 3) // 2), np.float32), np.zeros((dims + 2, dims)))
        answers, posteriors = (starts, self.question, self.correct), (self.mean[part], self.covariance[part])
        kernel(self.axes, *answers, terms, *posteriors, *scratch, *outputs)

    def sweep(self, items: Items, totals: Array) -> None:
        """Step every student, and add each part's answers to its own `totals`."""
        terms, width = kernels.terms_of(items.mean, items.spread, items.guess), (len(self.axes) + 1) ** 2

        def step(number: int) -> None:
            self.run(kernels.sweep, terms, self.parts[number], np.zeros(width, np.float32), totals[number])

        in_threads(step, range(len(self.parts)))


class _Prior:
    """The fitted prior of every item parameter."""

    def __init__(self, subjects: csr_array, settings: ItemSettings) -> None:
        extra = settings.dimensions - 1
        self.subjects, columns = subjects, subjects.tocsc()
        self.by_subject = (columns.indptr.astype(np.int64), columns.indices.astype(np.int32), columns.data)
        self.centre = np.array([0.0, 1.0, *[0.0] * extra, -1.7 if settings.guessing else _NO_GUESSING])
        self.usual = np.array([1.0, 0.1 if settings.slopes else _FIXED, *[0.05] * extra, _FIXED])
        self.spread, self.effect_spread = self.usual.copy(), self.usual / 2
        self.start = self.centre.copy()
        self.effects = np.zeros((len(self.centre), subjects.shape[1]))
        self.effects[2:-1] = np.random.default_rng(0).normal(0, 0.2, (extra, subjects.shape[1]))

    def free_guessing(self) -> None:
        """Let guessing move. Until the other parameters have settled, it would absorb their misfit."""
        self.usual[-1] = self.spread[-1] = 0.25
        # Answers say too little of guessing to tell its subjects' effects from its mean.
        self.effect_spread[-1] = _FIXED

    def means(self) -> Array:
        """Parameters x questions, so that each parameter's values lie together."""
        return np.array([self._mean(d) for d in range(len(self.centre))])

    def _mean(self, d: int) -> Array:
        own = self.subjects @ self.effects[d] if self.effects[d].any() else np.zeros(self.subjects.shape[0])
        return np.asarray(own + self.centre[d])

    def refit(self, items: Items, before: Array) -> None:
        """Step the prior towards what the answers say of each item. Variances take MacKay's fixed-point step."""
        for d in np.flatnonzero(self.usual > _FIXED).tolist():
            gap, known = items.mean[:, d] - before[d], np.clip(1 - items.spread[:, d] / self.spread[d], 0, 1)
            # All of an item's parameters step at once and would overshoot together, so each takes half a step.
            weight = 2 * (known + 1e-3) / self.spread[d]
            # A gap far beyond what the information allows is left from a shortened step. Do not amplify it.
            reach = 4 * np.sqrt(self.spread[d] * known)
            residual = np.clip(gap, -reach, reach) / self.spread[d] / weight
            shift = (weight @ residual + self.start[d] - self.centre[d]) / (weight.sum() + 1)
            shift = np.clip(shift, -0.5, 0.5)
            self.centre[d] += shift
            residual -= shift
            determined = kernels.backfit(*self.by_subject, residual, weight, self.effects[d], self.effect_spread[d])
            self.spread[d] = self._variance(gap, known.sum(), self.usual[d])
            if self.effect_spread[d] > _FIXED:
                self.effect_spread[d] = self._variance(self.effects[d], determined, self.usual[d] / 2)
            items.mean[:, d] += (1 - known) * (self._mean(d) - before[d])

    @staticmethod
    def _variance(deviations: Array, count: float, usual: float) -> float:
        return float(min((deviations @ deviations + _PRIOR_COUNT * usual) / (count + _PRIOR_COUNT), 10 * usual))


def _step_items(items: Items, means: Array, variances: Array, totals: Array) -> None:
    count, size = items.mean.shape

    def step(first: int) -> None:
        span, work = (first, min(first + _ITEMS_A_CALL, count)), np.zeros((size + 3, totals.shape[2]))
        kernels.item_step(totals, *span, means.T, variances, items.mean, items.spread, work)

    in_threads(step, range(0, count, _ITEMS_A_CALL))


def _standardise(students: _Students, items: Items, prior: _Prior) -> None:
    """Move the abilities' mean and scale into the items, which plain alternation would take many sweeps to do."""
    count = len(students.mean) + _PRIOR_COUNT
    centre = students.mean.sum(axis=0) / count
    students.mean -= centre
    scale = np.sqrt(((students.mean**2).sum(axis=0) + np.einsum("sdd->d", students.covariance) + _PRIOR_COUNT) / count)
    students.mean /= scale
    for table in (items.mean, prior.centre[None], prior.effects.T):
        for loading, shift, stretch in zip(table.T[1:-1], centre, scale, strict=True):
            table[:, 0] += loading * shift
            loading *= stretch


def fit_items(
    student: Array,
    question: Array,
    correct: Array,
    n_questions: int,
    settings: ItemSettings,
    subjects: csr_array | None = None,
) -> Items:
    """Fit every question from answers that are grouped by student. There may be none.

    `subjects` is a question x subject matrix of weights.
    """
    prior = _Prior(csr_array((n_questions, 0)) if subjects is None else subjects, settings)
    students = _Students(student, question, correct, settings.dimensions)
    mean = np.ascontiguousarray(prior.means().T)
    mean[:, 2:-1] += np.random.default_rng(1).normal(0, 0.1, mean[:, 2:-1].shape)
    spread = np.tile(prior.spread / 10, (n_questions, 1))
    totals = np.zeros((len(students.parts), n_questions, kernels.totals_width(settings.dimensions)), np.float32)
    for number in range(settings.sweeps):
        if settings.guessing and number == settings.sweeps // 3:
            prior.free_guessing()
        items = Items(mean, spread, np.empty(0))
        students.sweep(items, totals)
        means = prior.means()
        _step_items(items, means, prior.spread, totals)
        prior.refit(items, means)
        _standardise(students, items, prior)
    return Items(mean, spread, np.vstack([prior.effects.T, prior.centre, prior.spread]))


def abilities(items: Items, student: Array, question: Array, correct: Array) -> Abilities:
    """Estimate students from rows that are grouped by student. A `correct` of -1 marks a row to predict only."""
    used: Array | slice = slice(None)
    if len(question) < len(items.mean):  # A few rows should cost little, however large the bank is.
        used, question = np.unique(question, return_inverse=True)
    terms = kernels.terms_of(items.mean[used], items.spread[used], expit(items.mean[used, -1]))
    students = _Students(student, question, correct, items.loadings.shape[1])
    logit, variance = np.empty(len(student), np.float32), np.empty(len(student), np.float32)
    in_threads(lambda part: students.run(kernels.score, terms, part, logit, variance), students.parts)
    owner = np.repeat(np.arange(len(students.mean), dtype=np.int32), np.diff(students.starts))
    return Abilities(students.mean, students.covariance, owner, logit, variance)
