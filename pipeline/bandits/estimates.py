"""What an offline evaluation returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pipeline.compiled import Array

LEVEL = 0.95
CURVE_POINTS = 15


@dataclass(frozen=True)
class Estimate:
    """A value, its standard error over resampled students, and about how many students it rests on."""

    value: float
    error: float
    students: float

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """The 95% interval, widened so that it holds for `comparisons` estimates at once."""
        reach = self.error * float(stdtrit(max(self.students - 1, 1), 1 - (1 - LEVEL) / 2 / comparisons))
        return self.value - reach, self.value + reach

    def as_json(self) -> dict[str, float | None]:
        """NaN, which means that too few students matched, becomes None."""
        low, high = self.interval()
        numbers = {"value": self.value, "low": low, "high": high} | vars(self)
        return {name: number if np.isfinite(number) else None for name, number in numbers.items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, float | None]) -> "Estimate":
        return cls(*np.array([saved[name] for name in ("value", "error", "students")], dtype=float).tolist())

    @classmethod
    def of_mean(cls, values: Array, students: float | None = None) -> "Estimate":
        """The mean of independent values."""
        error = values.std() / np.sqrt(max(len(values) - 1, 1))
        return cls(float(values.mean()), float(error), len(values) if students is None else students)


@dataclass(frozen=True)
class Outcome:
    """A policy's mean credit, and its gain over random choice for the same students."""

    credit: Estimate
    gain: Estimate

    def as_json(self) -> dict[str, object]:
        return {"credit": self.credit.as_json(), "gain": self.gain.as_json()}


@dataclass(frozen=True)
class Curve:
    """Credit against the number of students trained on."""

    trained: list[float]
    credit: list[Estimate]

    def as_json(self) -> list[dict[str, float | None]]:
        return [{"trained": at, **credit.as_json()} for at, credit in zip(self.trained, self.credit, strict=True)]


def resampled_counts(students: int, rng: np.random.Generator) -> Array:
    """How many copies of each student one bootstrap resample holds."""
    return np.bincount(rng.integers(students, size=students), minlength=students)
