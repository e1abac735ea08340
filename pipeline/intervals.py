"""Every 95% interval: from a standard error (`Wald`), or from a bootstrap over students (`Resampler`).

The bootstrap never revisits the rows. Its statistics are sums over students, so one matrix product gives all resamples.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, stdtrit

from pipeline.compiled import Array

FEWEST_STUDENTS = 5
_RESAMPLES = 1000
# More students than this are dealt at random into this many pools. Pools are as independent as students are.
_POOLS = 1000


@dataclass(frozen=True)
class Wald:
    """A value and its standard error. The fewer `students` it rests on, the more Student's t widens its interval."""

    value: float
    error: float
    students: float = np.inf
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of_mean(cls, values: Array, students: float | None = None) -> "Wald":
        """The mean of independent values."""
        error = values.std() / np.sqrt(max(len(values) - 1, 1))
        return cls(float(values.mean()), float(error), len(values) if students is None else students)

    @classmethod
    def of_ratio(cls, top: Array, bottom: Array) -> "Wald":
        """The ratio of two totals, from each student's part of both. For large samples."""
        value = top.sum() / bottom.sum()
        return cls(float(value), float(np.linalg.norm(top - value * bottom) / bottom.sum()))

    def within(self, low: float, high: float) -> "Wald":
        """The same, for a quantity that cannot pass these limits."""
        return Wald(float(np.clip(self.value, low, high)), self.error, self.students, (low, high))

    def margin(self, comparisons: float = 1) -> float:
        """Half the 95% interval, widened so that it holds for `comparisons` estimates at once."""
        return self.error * float(stdtrit(max(self.students - 1, 1), 1 - 0.025 / comparisons))

    def interval(self, comparisons: float = 1) -> tuple[float, float]:
        margin = self.margin(comparisons)
        return max(self.value - margin, self.limits[0]), min(self.value + margin, self.limits[1])

    def as_json(self, comparisons: float = 1) -> dict[str, float | None]:
        """NaN, which means too few students, becomes None."""
        low, high = self.interval(comparisons)
        numbers = {"value": self.value, "low": low, "high": high, "error": self.error, "students": self.students}
        return {name: number if np.isfinite(number) else None for name, number in numbers.items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, float | None]) -> "Wald":
        value, error, students = np.array([saved[name] for name in ("value", "error", "students")], dtype=float)
        return cls(float(value), float(error), float(students))


def mean_and_error(values: Array, student: Array) -> tuple[float, float]:
    """A mean and its standard error: the larger of treating rows, or students, as independent."""
    gaps = values - values.mean()
    by_student = np.bincount(student, gaps)
    students = len(np.unique(student))
    clustered = by_student @ by_student * students / max(students - 1, 1)
    return float(values.mean()), float(np.sqrt(max(gaps @ gaps, clustered)) / len(values))


def resampled_counts(students: int, rng: np.random.Generator) -> Array:
    """How many copies of each student one bootstrap resample holds."""
    return np.bincount(rng.integers(students, size=students), minlength=students)


@dataclass(frozen=True)
class Estimate:
    """A statistic of the rows themselves, then of each resample. It is NaN where it is undefined."""

    draws: Array
    students: int

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference from an estimate by the same resampler."""
        return Estimate(self.draws - other.draws, self.students)

    @property
    def value(self) -> float | None:
        return None if np.isnan(self.draws[0]) else float(self.draws[0])

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval. Plain percentiles are too narrow for few students, so they are widened by Student's t."""
        if self.value is None or self.students < FEWEST_STUDENTS:
            return None
        n, draws = self.students, self.draws[1:]
        tail = ndtr(np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.025))
        low, high = np.quantile(draws[~np.isnan(draws)], [tail, 1 - tail])
        return float(low), float(high)

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, or else 0."""
        return (self.interval[0] > 0) - (self.interval[1] < 0) if self.interval else 0


@dataclass(frozen=True)
class Resampler:
    """Each row's `student` and `pool`, and how often each resample draws each pool. The first takes each pool once."""

    student: Array
    pool: Array
    weights: Array

    @classmethod
    def of(cls, student: Array) -> "Resampler":
        """From each row's student, as any non-negative integer."""
        random, present = np.random.default_rng(0), np.bincount(student) > 0
        student, students = (np.cumsum(present) - 1)[student], int(present.sum())
        pools = min(students, _POOLS)
        weights = [np.ones(pools), *(resampled_counts(pools, random) for _ in range(_RESAMPLES))]
        return cls(student, (random.permutation(students) % pools)[student], np.array(weights))

    def __getitem__(self, rows: Array) -> "Resampler":
        """The same resamples, for some of the rows."""
        return Resampler(self.student[rows], self.pool[rows], self.weights)

    @cached_property
    def students(self) -> int:
        return int(np.count_nonzero(np.bincount(self.student)))

    @cached_property
    def _rows(self) -> Array:
        return self._totals(None)[:, 0]

    def _totals(self, values: Array | None, bins: Array | None = None, n_bins: int = 1) -> Array:
        """Resamples x bins: the sum of `values`, or the number of rows."""
        cells = self.pool if bins is None else self.pool * n_bins + bins
        sums = np.bincount(cells, values, minlength=self.weights.shape[1] * n_bins)
        return np.asarray(self.weights @ sums.reshape(-1, n_bins).astype(np.float64))

    def mean(self, values: Array) -> Estimate:
        return Estimate(_ratio(self._totals(values)[:, 0], self._rows), self.students)

    def absolute_mean(self, values: Array, bins: Array) -> Estimate:
        """A mean in which values cancel only within a bin."""
        totals = self._totals(values, bins, int(bins.max()) + 1)
        return Estimate(_ratio(np.abs(totals).sum(axis=1), self._rows), self.students)

    def auc(self, y: Array, score: Array) -> Estimate:
        """The value is exact. Resamples are right to first order: each row keeps its place among the other class."""
        means = _ratio(self._totals(_placements(y, score), y, 2), self._totals(None, y, 2))
        return Estimate(np.clip(means.sum(axis=1) - means[0, 0], 0, 1), self.students)


def _ratio(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def _placements(y: Array, score: Array) -> Array:
    """For each row, the share of the other class that its score is on the right side of. A tie counts as half."""
    levels, level = np.unique(score, return_inverse=True)
    cell = 2 * level + y
    counts = np.bincount(cell, minlength=2 * len(levels)).reshape(-1, 2)
    running = np.cumsum(counts, axis=0)
    below = (running - counts / 2) / np.maximum(running[-1], 1)
    return np.stack([1 - below[:, 1], below[:, 0]], axis=1).take(cell)
