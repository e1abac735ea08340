"""Each prediction as a sum of reasons.

The served model is walked from the median row of features to the real one, a reason at a time, and each reason is given
what its step changed. The steps add up whatever the learners are. The mean of the walk and its reverse shares out
equally what two reasons do only together, as Shapley values would.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.rows import Rows
from pipeline.featurize.stage import FeatureStage
from pipeline.serving.gradebook import ability_stage
from pipeline.serving.reasons import ORDER, QUESTION, TYPICAL, ability_parts, reason_of
from pipeline.training.examples import Examples
from pipeline.training.known import PLACE
from pipeline.training.model import TrainedModel

_SAMPLE_STUDENTS, _SAMPLE_EACH, _BATCH_CELLS = 150, 3, 20_000_000


@dataclass(frozen=True)
class Step:
    """The move of one `feature` towards its real value: all the way, or by `part`."""

    reason: str
    feature: str
    part: Array | None = None


def shares(
    logits: Callable[[Mapping[str, Array]], Array],
    real: Mapping[str, Array],
    typical: Mapping[str, float],
    groups: Sequence[Sequence[Step]],
) -> Array:
    """Rows x (1 + groups): the logit of the `typical` row, and what each group of steps adds to it."""
    count, size = len(groups), len(next(iter(real.values())))
    # The stops of the forward walk, and then those of the backward one. Each says which groups have moved.
    moved = np.vstack([np.tri(count + 1, count, -1, bool), np.tri(count + 1, count, -1, bool)[:, ::-1]])
    columns = {name: np.full((len(moved), size), value, np.float32) for name, value in typical.items()}
    for stops, steps in zip(moved.T, groups, strict=True):
        for step in steps:
            column = columns[step.feature]
            column[stops] = real[step.feature] if step.part is None else column[stops] + step.part
    for name, column in columns.items():
        column[moved.all(axis=1)] = real[name]
    forward, backward = (
        logits({name: each.ravel() for name, each in columns.items()}).astype(float).reshape(2, -1, size)
    )
    return np.vstack([forward[0], (np.diff(forward, axis=0) + np.diff(backward, axis=0)[::-1]) / 2]).T


@dataclass(frozen=True)
class Explainer:
    model: TrainedModel

    def explain(self, rows: object, history: object = None, by_feature: bool = False) -> tuple[Rows, pl.DataFrame]:
        """The rows as they were read, and `row`, `reason` and `logit`, perhaps a row for each `feature` of a reason."""
        given, earlier, catalog = self.model.read(rows, history)
        found = np.empty((len(given.coded), len(centre := self._centre(by_feature))))
        for wanted, features in self._unpruned.features(given.coded, [part.coded for part in earlier], catalog):
            found[wanted[PLACE].to_numpy()] = self._shares(features, by_feature) - centre
        groups = [(TYPICAL, None), *self._groups(self._sample.clear(), by_feature)]
        labels = pl.DataFrame(groups, {"reason": pl.String, "feature": pl.String}, orient="row")
        table = pl.DataFrame({"row": np.arange(len(found))}).join(labels, how="cross", maintain_order="left_right")
        table = table.with_columns(logit=found.ravel()).filter((pl.col("logit") != 0) | (pl.col("reason") == TYPICAL))
        return given, table if by_feature else table.drop("feature")

    @cached_property
    def _unpruned(self) -> TrainedModel:
        """The parts of the `ability` logit are among columns that the learners may not read."""
        return replace(self.model, columns=None)

    def _features(self, stored: pl.DataFrame, stages: Sequence[FeatureStage]) -> pl.DataFrame:
        batches = replace(self._unpruned, stages=stages).features(stored.drop("step"), [], self.model.reader.catalog)
        return pl.concat(features for _, features in batches)

    @cached_property
    def _sample(self) -> pl.DataFrame:
        """The features of a few answers of each of some students, who are drawn in proportion to their answers."""
        answers, random = self.model.answers, np.random.default_rng(0)
        drawn = answers["student"].gather(random.integers(len(answers), size=_SAMPLE_STUDENTS))
        rows = answers.filter(pl.col("student").is_in(drawn.implode()))
        rows = rows[random.permutation(len(rows))].filter(pl.int_range(pl.len()).over("student") < _SAMPLE_EACH)
        return self._features(rows, self.model.stages)

    @cached_property
    def _reasons(self) -> dict[str, str]:
        """The reason of each feature that is served. A model of format 1 does not record their stages."""
        stages, columns, reasons = self.model.stages, self.model.columns, dict[str, str]()
        for count, stage in enumerate(stages, 1):
            made = (
                columns.get(stage.name, ())
                if columns
                else self._features(self.model.answers[:1], stages[:count]).columns
            )
            reasons = {name: reason_of(stage, name) for name in made} | reasons
        inputs = self.model.ensembles["correct"].inputs
        return {name: reason for name, reason in sorted(reasons.items()) if name in inputs}

    @cached_property
    def _medians(self) -> dict[str, float]:
        """Where the walks start. The `ability` logits start with nothing of the student in them."""
        table = self._sample.select(self._sample[name].cast(pl.Float64).fill_nan(None) for name in self._reasons)
        for name, parts in self._composites(self._sample).items():
            table = table.with_columns(pl.col(name) - pl.Series(np.sum(list(parts.values()), axis=0)))
        return table.median().fill_null(np.nan).row(0, named=True)

    @cached_property
    def _centres(self) -> dict[bool, Array]:
        return {}

    def _centre(self, by_feature: bool) -> Array:
        """What to take from each share so that it averages zero, since the median row is like no real one."""
        if by_feature not in self._centres:
            means = self._shares(self._sample, by_feature).mean(axis=0)[1:]
            self._centres[by_feature] = np.append(-means.sum(), means)
        return self._centres[by_feature]

    def _composites(self, features: pl.DataFrame) -> dict[str, dict[str, Array]]:
        """The served features that are sums of several reasons, with the student's parts of each."""
        stage = ability_stage(self.model)
        found = ability_parts(stage, features) if stage else {}
        return {name: parts for name, parts in found.items() if name in self._reasons}

    def _groups(self, features: pl.DataFrame, by_feature: bool) -> dict[tuple[str, str | None], list[Step]]:
        composites, order = self._composites(features), [*ORDER, *self._reasons.values()]
        steps = [Step(reason, name) for name, reason in self._reasons.items() if name not in composites]
        for name, parts in composites.items():
            rest = features[name].to_numpy() - sum(parts.values()) - self._medians[name]
            steps += [Step(reason, name, part) for reason, part in {QUESTION: rest, **parts}.items()]
        groups: dict[tuple[str, str | None], list[Step]] = {}
        for step in sorted(steps, key=lambda step: order.index(step.reason)):
            groups.setdefault((step.reason, step.feature if by_feature else None), []).append(step)
        return groups

    def _shares(self, features: pl.DataFrame, by_feature: bool) -> Array:
        def logits(columns: Mapping[str, Array]) -> Array:
            frame = pl.DataFrame(columns)
            return self.model.ensembles["correct"].logits(Examples(frame, np.arange(len(frame))))

        def of(part: pl.DataFrame) -> Array:
            real = {name: part[name].cast(pl.Float32).to_numpy() for name in self._reasons}
            return shares(logits, real, self._medians, list(self._groups(part, by_feature).values()))

        stops = 2 * len(self._groups(features.clear(), by_feature)) + 2
        return np.vstack([of(part) for part in features.iter_slices(_BATCH_CELLS // (stops * len(self._reasons)) + 1)])
