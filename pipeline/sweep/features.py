"""The features' part of the default space: their own parameters, and a new stage for the keys that screening found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import ValidationError

from pipeline.config.project import Project, Stage
from pipeline.config.ranges import Bounds
from pipeline.sweep.subject import Point

FOUND = "found_keys"
_SPREAD = 4


@dataclass(frozen=True)
class FoundStage:
    """A stage to add. `fixed` are its settings that no trial draws, and `first` the values to try before any others."""

    name: str
    ranges: dict[str, Bounds]
    fixed: Point
    first: list[Point]


def feature_ranges(project: Project) -> dict[str, Any]:
    """Each family's `SPACE`, or else a range about each of its positive float parameters."""
    from pipeline.stages._family import family_of, feature_stages

    ranges: dict[str, Any] = {}
    for stage in feature_stages(project):
        own = getattr(family_of(stage, project).module, "SPACE", None)
        ranges |= {f"{stage.name}.{name}": span for name, span in (_around(stage) if own is None else own.items())}
    return ranges


def _around(stage: Stage[Any]) -> Iterator[tuple[str, Bounds]]:
    for name, field in type(stage.params).model_fields.items():
        if field.annotation is float and 0 < (value := float(getattr(stage.params, name))) < float("inf"):
            low, high = (end if _accepts(stage, name, end) else value for end in (value / _SPREAD, value * _SPREAD))
            if low < high:
                yield field.alias or name, Bounds(low=low, high=high, log=True)


def _accepts(stage: Stage[Any], name: str, value: float) -> bool:
    try:
        type(stage.params).model_validate(stage.params.model_dump() | {name: value})
    except ValidationError:
        return False
    return True


def found_stage(project: Project, taken: Mapping[str, Any], found: list[dict[str, Any]]) -> FoundStage:
    """A stage whose trials encode the best few of the keys `found`. Its name is not among those `taken`."""
    from pipeline.featurize.sums import name_of
    from pipeline.stages._screening import encoding_stage

    name = next(name for number in count(1) if (name := FOUND + f"_{number}" * (number > 1)) not in taken)
    keys, smoothing = [name_of(each["key"]) for each in found], float(found[0]["smoothing"])
    choices = [keys[:size] for size in range(len(keys), 0, -1)]
    ranges = {"keys": Bounds(choices=choices), "smoothing": Bounds(low=0.5, high=200.0, log=True)}
    fixed = encoding_stage(project, [each["key"] for each in found]) | {"prefix": f"{name}_"}
    first = [{"keys": each, "smoothing": smoothing} for each in choices[:: max(len(choices) - 1, 1)]]

    def under(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {f"{name}.{key}": value for key, value in settings.items()}

    return FoundStage(name, under(ranges), under(fixed), list(map(under, first)))


def added_keys(point: Point) -> list[str]:
    """The keys that a point of the default space adds."""
    stages = [path.removesuffix(".kind") for path in point if path.startswith(FOUND) and path.endswith(".kind")]
    return [key for stage in stages for key in point[f"{stage}.keys"]]
