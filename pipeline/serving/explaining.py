"""Each prediction as a sum of reasons.

The served model is walked from a typical row of features to the real one, a reason at a time, and each reason is given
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

_TYPICAL_STUDENTS, _TYPICAL_ROWS, _BATCH_CELLS = 100, 10, 20_000_000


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
    served: TrainedModel

    @cached_property
    def _model(self) -> TrainedModel:
        """The parts of the `ability` logit are among columns that the learners may not read."""
        return replace(self.served, columns=None)

    @cached_property
    def _sample(self) -> pl.DataFrame:
        student, random = pl.col("student"), np.random.default_rng(0)
        chosen = random.permutation(self._model.answers["student"].unique().sort().to_numpy())[:_TYPICAL_STUDENTS]
        rows = self._model.answers.filter(student.is_in(pl.Series(chosen).implode())).drop("step")
        rows = rows[random.permutation(len(rows))]
        return rows.filter(pl.int_range(pl.len()).over(student) < _TYPICAL_ROWS)

    def _features(self, rows: pl.DataFrame, stages: Sequence[FeatureStage]) -> pl.DataFrame:
        """Stored rows' features. Each is seen as if it were asked again, since the log still holds its answer."""
        model = replace(self._model, stages=stages)
        return pl.concat(features for _, features in model.features(rows, [], model.reader.catalog))

    @cached_property
    def _typical(self) -> tuple[dict[str, float], dict[str, str]]:
        """The median of each feature that is served, and its reason."""
        stages, inputs = self._model.stages, self._model.ensembles["correct"].inputs
        features, reasons = self._features(self._sample, stages), dict[str, str]()
        for count, stage in enumerate(stages, 1):
            made = (self.served.columns or {}).get(stage.name, ())
            made = made if self.served.columns else self._features(self._sample.head(1), stages[:count]).columns
            reasons |= {name: reason_of(stage, name) for name in made if name in inputs and name not in reasons}
        table = features.select(pl.col(name).cast(pl.Float64).fill_nan(None) for name in reasons)
        for name, parts in self._composites(features).items():
            table = table.with_columns(pl.col(name) - pl.Series(np.sum(list(parts.values()), axis=0)))
        medians = table.median().fill_null(np.nan).row(0, named=True)
        return medians, reasons

    def _composites(self, features: pl.DataFrame) -> dict[str, dict[str, Array]]:
        """The served features that are sums of several reasons, with the student's parts of each."""
        stage = ability_stage(self.served)
        if stage is None or (name := f"{stage.prefix}ability_logit") not in self.served.ensembles["correct"].inputs:
            return {}
        return {name: ability_parts(stage, features)}

    def explain(self, rows: object, history: object = None, by_feature: bool = False) -> tuple[Rows, pl.DataFrame]:
        """The rows as they were read, and `row`, `reason` and `logit`, perhaps a row for each `feature` of a reason."""
        (*earlier, given), catalog = self._model.reader.read(*([] if history is None else [history]), rows)
        typical, tables = self._typical[0], []
        size = max(_BATCH_CELLS // (2 * len(typical) * (len(typical) + 8 if by_feature else 10)), 1)
        for wanted, features in self._model.features(given.coded, [part.coded for part in earlier], catalog):
            parts = zip(wanted[PLACE].to_frame().iter_slices(size), features.iter_slices(size), strict=True)
            tables += [self._table(places.to_series(), part, by_feature) for places, part in parts]
        schema = {"row": pl.Int64, "reason": pl.String, "feature": pl.String, "logit": pl.Float64}
        table = pl.concat([pl.DataFrame(schema=schema), *tables], how="vertical_relaxed").sort(
            "row", maintain_order=True
        )
        notes = [*(note for part in earlier for note in part.notes), *given.notes]
        return replace(given, notes=notes), table if by_feature else table.drop("feature")

    def _table(self, places: pl.Series, features: pl.DataFrame, by_feature: bool) -> pl.DataFrame:
        typical, ensemble = self._typical[0], self._model.ensembles["correct"]
        real = {name: features[name].cast(pl.Float32).to_numpy() for name in typical}
        groups: dict[tuple[str, str | None], list[Step]] = {}
        for step in self._steps(features):
            groups.setdefault((step.reason, step.feature if by_feature else None), []).append(step)

        def logits(columns: Mapping[str, Array]) -> Array:
            frame = pl.DataFrame(columns)
            return ensemble.logits(Examples(frame, np.arange(len(frame))))

        found = shares(logits, real, typical, list(groups.values()))
        labels = pl.DataFrame([(TYPICAL, None), *groups], {"reason": pl.String, "feature": pl.String}, orient="row")
        table = places.alias("row").to_frame().join(labels, how="cross", maintain_order="left_right")
        return table.with_columns(logit=found.ravel()).filter((pl.col("logit") != 0) | (pl.col("reason") == TYPICAL))

    def _steps(self, features: pl.DataFrame) -> list[Step]:
        (typical, reasons), composites = self._typical, self._composites(features)
        steps = [Step(reason, name) for name, reason in reasons.items() if name not in composites]
        for name, parts in composites.items():
            rest = features[name].to_numpy() - sum(parts.values()) - typical[name]
            steps += [Step(reason, name, part) for reason, part in {QUESTION: rest, **parts}.items()]
        order = [*ORDER, *reasons.values()]
        return sorted(steps, key=lambda step: (order.index(step.reason), step.feature))
