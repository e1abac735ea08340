"""A log with its mastery model, which is fitted when it is first asked for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.availability import Availability
from pipeline.data.log import Log
from pipeline.data.rows import RowReader
from pipeline.errors import UserError
from pipeline.featurize.stage import FeatureStage
from pipeline.latent.items import Items
from pipeline.latent.mastery import Mastery
from pipeline.serving.mastery import Cohort
from pipeline.training.known import PLACE, KnownAnswers, merge
from pipeline.training.model import TrainedModel

_ITEM_STATE = ("mean", "spread", "prior")


def ability_stage(model: TrainedModel) -> FeatureStage | None:
    """The stage of kind `ability` that the predictions start from, or else the first."""
    inputs = model.ensembles["correct"].inputs
    stages = [
        stage
        for stage in model.stages
        if stage.family.path.stem == "ability" and model.states[stage.name].keys() >= set(_ITEM_STATE)
    ]
    return min(stages, key=lambda stage: f"{stage.prefix}ability_logit" not in inputs, default=None)


def blank_rows(reader: RowReader, students: pl.Series, questions: pl.Series) -> pl.DataFrame:
    """Rows to read that hold these ids, and a blank in any other column that the reader requires."""
    values, recipe = {"student": students, "question": questions}, reader.recipe
    return pl.DataFrame(
        {recipe.headers[role][0]: values.get(role, students.clear(len(students))) for role in recipe.required}
    )


@dataclass(frozen=True)
class Gradebook:
    """`items` and `constants` are the `ability` stage's, where the log belongs to a model that has one."""

    answers: pl.DataFrame
    reader: RowReader
    items: Items | None = None
    constants: Mapping[str, float] | None = None

    @classmethod
    def of(cls, model: TrainedModel) -> "Gradebook":
        if (stage := ability_stage(model)) is None:
            return cls(model.answers, model.reader)
        items = Items(*(model.states[stage.name][name] for name in _ITEM_STATE))
        return cls(model.answers, model.reader, items, stage.constants)

    @cached_property
    def mastery(self) -> Mastery:
        return Mastery.fit(Log(self.answers, self.reader.catalog), self.items, self.constants)

    def students_in(self, group: str) -> list[str]:
        """The students who have answered in a class."""
        ids = self.reader.catalog.ids
        if "group" not in self.answers or not (ids["group"] == group).any():
            known = f"It has {', '.join(ids['group'].head(10))}." if "group" in ids else "It has no `group` column."
            raise UserError(f"The log has no class '{group}'. {known}")
        members = self.answers.filter(pl.col("group") == ids["group"].index_of(group))["student"]
        return ids["student"].gather(members.unique().sort()).to_list()

    def cohort(
        self, students: Iterable[object] | str | int | None, history: object = None, at: date | None = None
    ) -> Cohort:
        """The `students` named, who may be new, or else everyone, with their stored answers and their `history`."""
        listed = () if students is None else [students] if isinstance(students, str | int | np.integer) else students
        names = pl.Series([str(student) for student in listed], dtype=pl.String)
        named = blank_rows(self.reader, names, self.reader.catalog.ids["question"].new_from_index(0, len(names)))
        (*earlier, asked), catalog = self.reader.read(*([] if history is None else [history]), named)
        further = pl.concat([asked.coded.clear(), *(part.coded for part in earlier)])
        everyone = pl.concat([self.answers["student"], further["student"]])
        codes = (everyone if students is None else asked.coded["student"]).unique().sort().to_numpy()
        further = further.filter(pl.col("student").is_in(pl.Series(codes).implode()))
        answers = self.answers
        if students is not None or len(further):
            nothing = further.clear().with_columns(pl.lit(0).alias(PLACE))
            outcomes = Availability("forecast", catalog.signals).outcomes
            answers = merge([self._known.of(codes), further], nothing, self.reader.recipe.moment, outcomes).drop(PLACE)
        now = self._now(codes, further["student"].to_numpy(), at)
        if at is not None:
            answers = answers.filter((pl.col("time") <= _seconds(at, catalog.timezone)).fill_null(True))
        notes = [*(note for part in earlier for note in part.notes), *asked.warnings]
        if len(absent := catalog.ids["student"].gather(np.setdiff1d(codes, answers["student"].unique()))):
            notes.append(f"Students with no answers: {len(absent):,}, such as '{absent[0]}'.")
        warnings = [note for part in (*earlier, asked) for note in part.warnings]
        return Cohort(self.mastery.extended(catalog, further), catalog, codes, answers, now, notes, warnings)

    @cached_property
    def _known(self) -> KnownAnswers:
        return KnownAnswers(self.answers)

    @cached_property
    def _latest(self) -> float:
        dated = self.reader.catalog.calendar and "time" in self.answers
        return float(self.answers["time"].to_numpy()[self.answers["time"].arg_max() or 0]) if dated else np.nan

    def _now(self, students: Array, at_work: Array, at: date | None) -> Array:
        """The time of the log's newest answer, unless a student's history shows where they are."""
        if at is None:
            return np.where(np.isin(students, at_work), np.nan, self._latest)
        if np.isnan(self._latest):
            raise UserError("The log has no dates, so mastery cannot be given at a date.")
        return np.full(len(students), _seconds(at, self.reader.catalog.timezone))


def _seconds(moment: date, timezone: str) -> float:
    """A day stands for its end, and a time with no zone is local to the log."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time.max)
    return (exact if exact.tzinfo else exact.replace(tzinfo=ZoneInfo(timezone))).timestamp()
