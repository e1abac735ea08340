"""What an offline evaluation returns."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from pipeline.intervals import Wald

Json: TypeAlias = dict[str, Any]
CURVE_POINTS = 15


@dataclass(frozen=True)
class Outcome:
    """A policy's mean credit, and its gain over random choice for the same students."""

    credit: Wald
    gain: Wald

    def as_json(self) -> dict[str, object]:
        return {"credit": self.credit.as_json(), "gain": self.gain.as_json()}


@dataclass(frozen=True)
class Curve:
    """Credit against the number of students trained on."""

    trained: list[float]
    credit: list[Wald]

    def as_json(self) -> list[dict[str, float | None]]:
        return [{"trained": at, **credit.as_json()} for at, credit in zip(self.trained, self.credit, strict=True)]
