"""The settings that a sweep may change, and their ranges."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import TypeAdapter

from pipeline.config.overrides import full_path
from pipeline.config.ranges import Bounds, Range
from pipeline.engine.graph import Graph
from pipeline.errors import UserError
from pipeline.planning.loading import Loaded, load
from pipeline.sweep.features import FoundStage, feature_ranges
from pipeline.sweep.subject import OBJECTIVE, Point, Subject

_SAME_ROWS = ("split", "folds")
_RANGES = TypeAdapter(dict[str, Range])


@dataclass(frozen=True)
class Axis:
    """One setting's range. `start` is its value in the starting config, or None where a library's default applies."""

    bounds: Bounds
    start: Any

    @property
    def distribution(self) -> BaseDistribution:
        low, high, step, log = self.bounds.low, self.bounds.high, self.bounds.step, self.bounds.log
        if low is None or high is None:
            return CategoricalDistribution([_label(choice) for choice in self.bounds.choices or ()])
        if isinstance(low, int) and isinstance(high, int) and not any(isinstance(x, float) for x in (step, self.start)):
            return IntDistribution(low, high, log, int(step or 1))
        return FloatDistribution(low, high, log, step)

    def value(self, sampled: Any) -> Any:
        """The setting for what Optuna drew."""
        return next((choice for choice in self.bounds.choices or () if _label(choice) == sampled), sampled)

    @property
    def start_sample(self) -> list[Any]:
        """The starting value as Optuna would draw it, or nothing if it lies outside the range."""
        distribution, start = self.distribution, self.start
        if isinstance(distribution, CategoricalDistribution):
            return [choice for choice in distribution.choices if choice == _label(start)][:1]
        assert isinstance(distribution, IntDistribution | FloatDistribution)
        if not isinstance(start, int | float) or not distribution.low <= start <= distribution.high:
            return []
        steps = (start - distribution.low) / distribution.step if distribution.step else 0
        return [start] if abs(steps - round(steps)) < 1e-9 else []


@dataclass(frozen=True)
class Space:
    """A trial draws the settings of one of the `groups`, and takes the rest from the best trial so far.

    A group's `fixed` settings come with every draw of it. Its `first` draws are made before any group's turn.
    """

    axes: Mapping[str, Axis]
    groups: Mapping[str, list[str]]
    fixed: Mapping[str, Point] = field(default_factory=dict)
    first: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)

    def including(self, stage: FoundStage) -> "Space":
        axes = {path: Axis(bounds, None) for path, bounds in stage.ranges.items()}
        first = [{path: _label(value) for path, value in each.items()} for each in stage.first]
        groups = {**self.groups, stage.name: list(axes)}
        return Space({**self.axes, **axes}, groups, {stage.name: stage.fixed}, {stage.name: first})

    def describe(self) -> dict[str, Any]:
        return {path: axis.bounds.model_dump(exclude_defaults=True) for path, axis in self.axes.items()}


def read_space(subject: Subject, loaded: Loaded, graph: Graph) -> Space:
    """The `sweep:` block as one group, or else default ranges, with a group for each learner and one for features."""
    stages = {task.stage for task in graph.tasks.values()}
    if loaded.layout.sweep:
        ranges = loaded.layout.sweep
        for path, bounds in ranges.items():
            _check(subject, loaded, path, bounds, stages)
        groups = {"sweep": list(ranges)}
    else:
        ranges, groups = _default_ranges(loaded, stages), {}
        for path in ranges:
            groups.setdefault(path.rpartition(".")[0], []).append(path)
        if loaded.project.of_kind("stack") and (features := _RANGES.validate_python(feature_ranges(loaded.project))):
            ranges, groups = ranges | features, groups | {"features": list(features)}
    if not ranges:
        raise UserError(f"No stage here has default ranges. Add a `sweep:` block to {subject.path}.")
    return Space({path: Axis(bounds, value_at(loaded.config, path)) for path, bounds in ranges.items()}, groups)


def value_at(config: Any, path: str) -> Any:
    for key in full_path(path):
        if isinstance(config, list) and key.isdecimal():
            config = dict(enumerate(config)).get(int(key))
        else:
            config = config.get(key) if isinstance(config, dict) else None
    return config


def _default_ranges(loaded: Loaded, stages: set[str]) -> dict[str, Bounds]:
    project = loaded.project
    ranges: dict[str, Any] = {}
    for stage in project.stages.values():
        if stage.name in stages and (space := getattr(project.kinds[stage.kind], "space", None)):
            ranges |= space(stage, project)
    return _RANGES.validate_python(ranges)


def _check(subject: Subject, loaded: Loaded, path: str, bounds: Bounds, stages: set[str]) -> None:
    """Refuse now what would otherwise fail, or waste, every trial of the night."""
    keys = full_path(path)
    simulated = keys[0] == "stages" and loaded.config["stages"][keys[1]]["kind"] == "simulate"
    if simulated or (keys[0] != "stages" and keys != _SAME_ROWS):
        message = f"'{path}' decides which rows are scored, so trials that differ in it cannot be compared."
        raise loaded.document.error(message, "sweep", path)
    if keys[0] == "stages" and keys[1] not in stages and keys[2] != "enabled":
        raise loaded.document.error(f"'{path}' has no effect on the loss of '{OBJECTIVE}'.", "sweep", path)
    for value in bounds.choices or (bounds.low, bounds.high):
        try:
            load(subject.path, subject.changes({path: value}), text=subject.text)
        except UserError as error:
            reason = str(error).removeprefix(f"sweep {path}: ")
            raise loaded.document.error(f"The sweep cannot try {value!r}. {reason}", "sweep", path) from None


def _label(choice: Any) -> Any:
    """Optuna stores only plain values, so a list or a mapping is known by its JSON."""
    return json.dumps(choice) if isinstance(choice, list | dict) else choice
