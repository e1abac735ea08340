"""A trained model, and the one path by which rows are scored."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.availability import Availability
from pipeline.data.catalog import Catalog
from pipeline.data.log import Log
from pipeline.data.rows import RowReader, Rows
from pipeline.data.split import spare_rows
from pipeline.featurize.crossfit import as_rows, fit_states, hide_outcomes, transform_with
from pipeline.featurize.family import State
from pipeline.featurize.stage import CommonArguments, FeatureStage, label_free, without
from pipeline.featurize.view import View, at
from pipeline.latent.choices import learn_keys
from pipeline.training.dataset import Dataset
from pipeline.training.ensemble import Ensemble
from pipeline.training.evaluation import Evaluation
from pipeline.training.examples import Examples, Target, option_probabilities
from pipeline.training.known import PLACE, KnownAnswers, merge

# A batch holds about this many answers, where one that is scored counts as several that are only history.
_BATCH_ROWS, _SCORED_WEIGHT = 2_000_000, 8
Progress: TypeAlias = Callable[[int, int], None]


def _silent(done: int, total: int) -> None: ...


@dataclass(frozen=True)
class TrainedModel:
    """All that scoring needs, in memory.

    Attributes:
        config: The resolved settings of the stages that made it.
        train_rows: How many rows the features were first fitted on, which fixes the scale of counts.
        answers: Every labelled answer, as the sorted log.
        states: Each feature stage's state, fitted on `answers`.
        columns: The feature columns that the ensembles read, by stage. With None, all are computed.
        evaluation: The holdout's figures, and the served `logit:chosen` of some of its students' rows.
    """

    protocol: str
    config: Mapping[str, Any]
    train_rows: int
    answers: pl.DataFrame
    reader: RowReader
    stages: Sequence[FeatureStage]
    states: Mapping[str, State]
    ensembles: Mapping[Target, Ensemble]
    columns: Mapping[str, Sequence[str]] | None
    evaluation: Evaluation | None

    @property
    def log(self) -> Log:
        return Log(self.answers, self.reader.catalog)

    @property
    def availability(self) -> Availability:
        return Availability(self.protocol, self.reader.catalog.signals)

    @cached_property
    def known(self) -> KnownAnswers:
        return KnownAnswers(self.answers)

    @cached_property
    def keys(self) -> Array:
        """Each question's correct option, or -1."""
        return learn_keys(self.answers, self.reader.catalog.size("question"))

    def refitted(self, answers: pl.DataFrame, reader: RowReader) -> "TrainedModel":
        """The same learners, constants and label-free state, with all other state fitted on `answers`."""
        kept = {stage.name: self.states[stage.name] for stage in self.stages if label_free(stage, self.stages)}
        source = answers.filter(~spare_rows(Log(answers, reader.catalog)))
        states = fit_states(self.stages, source, CommonArguments(reader.catalog, self.protocol, self.train_rows), kept)
        return replace(self, answers=answers, reader=reader, states=states)

    def read(self, rows: object, history: object = None) -> tuple[Rows, list[Rows], Catalog]:
        """The rows, with the notes on their history too; that history; and the catalog of their codes."""
        (*earlier, given), catalog = self.reader.read(*([] if history is None else [history]), rows)
        late = [
            f"In the history: Rows that come before none of their student's rows to score, not used: {count:,}."
            for part in earlier
            if self.protocol == "forecast" and (count := _count_late(part.coded, given.coded))
        ]
        notes = [*(note for part in (*earlier, given) for note in part.notes), *late]
        warnings = [*(note for part in (*earlier, given) for note in part.warnings), *late]
        return replace(given, notes=notes, warnings=warnings), earlier, catalog

    def score(self, rows: object, history: object = None) -> tuple[Rows, pl.DataFrame]:
        """The rows as they were read, and their predictions in the same order."""
        given, earlier, catalog = self.read(rows, history)
        return given, self.predictions(given, earlier, catalog)

    def predictions(
        self, rows: Rows, history: Sequence[Rows], catalog: Catalog, progress: Progress = _silent
    ) -> pl.DataFrame:
        table = self.probabilities(rows.coded, [part.coded for part in history], catalog, progress)
        columns = {"p_correct": pl.Series(table[:, 0])}
        if "option" in self.ensembles:
            options = catalog.ids["option"]
            columns["option"] = options[table[:, 1:].argmax(axis=1)]
            columns |= {f"p_option_{label}": pl.Series(table[:, number]) for number, label in enumerate(options, 1)}
        return without(rows.ids, columns).hstack([each.alias(name) for name, each in columns.items()])

    def probabilities(
        self, rows: pl.DataFrame, history: Sequence[pl.DataFrame], catalog: Catalog, progress: Progress = _silent
    ) -> Array:
        """For each coded row, the chance of a right answer and then, where options are modelled, of each option."""
        table = np.empty((len(rows), 1 + catalog.size("option") * ("option" in self.ensembles)))
        for wanted, features in self.features(rows, history, catalog, progress):
            table[wanted[PLACE].to_numpy()] = self._probabilities(wanted, features, catalog.size("option"))
        return table

    def features(
        self, rows: pl.DataFrame, history: Sequence[pl.DataFrame], catalog: Catalog, progress: Progress = _silent
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Batches of the coded `rows`, with their places in `_place`, and of their features."""
        if self.protocol != "forecast" and any(
            rows[name].count() for name in self.availability.outcomes if name in rows
        ):
            rows = hide_outcomes(rows, np.zeros(len(rows), bool), self.availability)
        rows = rows.hstack([pl.Series(PLACE, np.arange(len(rows)))])
        common = CommonArguments(catalog, self.protocol, self.train_rows)
        for done, students in enumerate(batches := self._batches(rows["student"].to_numpy())):
            progress(done, len(batches))
            others = [self.known.of(students), *(_among(part, students) for part in history)]
            own = _among(rows, students) if len(batches) > 1 else rows
            log = merge(others, own, self.reader.recipe.moment, self.availability.outcomes)
            wanted = log[PLACE].is_not_null().to_numpy()
            shown = as_rows(without(log, [PLACE]), wanted)
            yield log[np.flatnonzero(wanted)], transform_with(self.stages, self.states, shown, common, self.columns)

    def _batches(self, student: Array) -> list[Array]:
        students, counts = np.unique(student, return_counts=True)
        batch = np.cumsum(self.known.counts(students) + _SCORED_WEIGHT * counts) // _BATCH_ROWS
        return np.split(students, np.flatnonzero(np.diff(batch)) + 1) if len(students) else []

    def _probabilities(self, rows: pl.DataFrame, features: pl.DataFrame, n_options: int) -> Array:
        positions = np.arange(len(rows))
        p_correct = expit(self.ensembles["correct"].logits(Examples(features, positions)).astype(np.float64))
        if "option" not in self.ensembles:
            return np.asarray(p_correct[:, None])
        view = View(rows)
        key = at(self.keys, view.question, -1)
        key = np.where(key < 0, view.ints("key"), key)
        examples = Examples.of_distractors(features, key, n_options)
        options = option_probabilities(examples, self.ensembles["option"].logits(examples), p_correct, key, n_options)
        return np.column_stack([p_correct, options])


def _count_late(history: pl.DataFrame, rows: pl.DataFrame) -> int:
    """How many answers in `history` come before none of their student's `rows`. A blank time or order is last."""
    moment = [name for name in ("time", "order") if name in rows]
    # The quick answer spares a live request, whose history is all earlier, the cost of a query.
    if not moment or _places(history, moment[0]).max(initial=-np.inf) < _places(rows, moment[0]).min(initial=np.inf):
        return 0
    parts = (part.select("student", *moment, asked=part is rows) for part in (rows, history))
    both = pl.concat(parts).sort(*moment, nulls_last=True, maintain_order=True)
    asked = pl.col("asked").cum_sum(reverse=True).over("student")
    return both.filter(asked == 0, pl.col("asked").any().over("student")).height


def _places(rows: pl.DataFrame, name: str) -> Array:
    return np.asarray(np.nan_to_num(rows[name].to_numpy(), nan=np.inf))


def _among(rows: pl.DataFrame, students: Array) -> pl.DataFrame:
    return rows.filter(pl.col("student").is_in(pl.Series(students).implode()))


def columns_read(ensembles: Mapping[Target, Ensemble], dataset: Dataset) -> dict[str, list[str]]:
    return dataset.by_stage(name for ensemble in ensembles.values() for name in ensemble.inputs)
