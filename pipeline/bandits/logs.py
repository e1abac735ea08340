"""Reading a trial's log from the user's table, which has a row for each action given."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator

from pipeline.bandits.columns import STUDENT, describe_gaps, fit_features, read_contexts, student_ids
from pipeline.bandits.outcomes import Scale, find_scale, shares
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.config.params import Settings, as_list
from pipeline.errors import UserError, nearest
from pipeline.tables.cells import Cells
from pipeline.tables.headers import simplify
from pipeline.tables.reading import read_table

Headers = Annotated[list[str], BeforeValidator(as_list)]
MAX_ACTIONS = 50


class LogColumns(Settings):
    """What the columns of a trial's log mean."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    action: str
    """The action that each student was given. Rows without one are left out."""
    outcomes: Headers = Field(min_length=1)
    """A column for each follow-up question, right or wrong, partial credit, or a score."""
    scale: Scale | dict[str, Scale] = Field(default_factory=dict)
    """The lowest and highest possible score, as [0, 100], for all outcomes or for each. By default, those found."""
    above: Literal["median"] | FiniteFloat | None = None
    """Split scores into pass and fail: those above this count as right."""
    credit: dict[str, Annotated[FiniteFloat, Field(gt=0)]] = Field(default_factory=dict)
    """The full credit of any outcome that is not worth 1."""
    contexts: Headers = Field(default_factory=list)
    """Columns of what was known before the action was given: numbers or categories."""
    balance: Headers = Field(default_factory=list)
    """Further columns that may have been known beforehand. The verdict must hold with and without allowing for them."""
    probability: str | None = None
    """The column with the chance of the action that was given, or `uniform` if all were equally likely."""
    estimate_within: Headers | None = None
    """In place of `probability`: estimate it as each action's share within these columns' groups. [] is one group."""
    student: str | None = None
    """The students' ids. By default a usual header is looked for, and without one each row is a student."""
    round: str | None = None
    """The column that tells a student's rounds apart. Actions are compared within each round."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the cells cannot tell."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if (self.probability is None) == (self.estimate_within is None):
            raise ValueError(
                "Say how actions were assigned, in one way: `probability: COLUMN`, `probability: uniform`, or "
                "`estimate_within: [COLUMNS]` to estimate it. No policy can be evaluated without that"
            )
        for name in {*self.credit, *(self.scale if isinstance(self.scale, dict) else ())} - set(self.outcomes):
            raise ValueError(f"'{name}' has a credit or scale but is not in `outcomes`. {nearest(name, self.outcomes)}")
        later = {simplify(name) for name in (self.action, *self.outcomes)}
        for name in (*self.contexts, *self.balance, *(self.estimate_within or ())):
            if simplify(name) in later:
                raise ValueError(f"'{name}' is the action or an outcome, so it was not known beforehand")
        return self


def read_trial(path: Path, columns: LogColumns, measured: Sequence[pl.DataFrame] = ()) -> tuple[Trial, list[str]]:
    """The trial, and sentences on what was left out or assumed. `measured` are context tables to join by student."""
    cells = Cells(read_table(path, [columns.action, *columns.outcomes]), path, columns.decimal)
    return trial_of(cells, columns, measured)


def trial_of(cells: Cells, columns: LogColumns, measured: Sequence[pl.DataFrame] = ()) -> tuple[Trial, list[str]]:
    cells, notes = _usable_rows(cells, columns)
    names = list(columns.contexts)
    for table in measured:
        cells, note = _joined(cells, table, columns.student)
        names += [name for name in table.columns[1:] if not name.startswith("cov_")]
        notes += note
    features = fit_features(cells, names)
    if constant := sorted(set(names) - {feature.column for feature in features}):
        notes.append(f"These contexts do not vary and were left out: {', '.join(constant)}.")
    notes += describe_gaps(cells, [feature for feature in features if feature.column in columns.contexts])
    answers, scales = zip(*(_outcome(cells, name, columns, notes) for name in columns.outcomes), strict=True)
    trial = Trial.of(
        read_contexts(cells, features),
        _actions(cells, columns.action),
        np.column_stack(answers),
        _probability(cells, columns.probability),
        within=None if columns.estimate_within is None else _strata(cells, columns.estimate_within),
        credit=[columns.credit.get(name, 1.0) for name in columns.outcomes],
        student=student_ids(cells, columns.student).rank("dense") if _has_students(cells, columns) else None,
        round=_strata(cells, [columns.round] if columns.round else []),
    )
    unlisted = fit_features(cells, columns.balance)
    trial = replace(
        trial,
        unlisted=read_contexts(cells, unlisted).mean,
        columns=tuple(feature.name for feature in (*features, *unlisted)),
        heading=columns.action,
        scale=scales[0] if len(set(scales)) == 1 else (0, 1),
    )
    if short := int((~trial.possible).any(axis=1).sum()):
        notes.append(f"{short:,} students are in groups that lack an action. Policies choose among the rest for them.")
    return trial, notes


def _usable_rows(cells: Cells, columns: LogColumns) -> tuple[Cells, list[str]]:
    notes = []

    def keep(rows: pl.Series, lacking: str) -> Cells:
        if not rows.any():
            raise UserError(f"{cells.source} has no usable rows: all are {lacking}.")
        if dropped := int((~rows).sum()):
            notes.append(f"Left out {dropped:,} rows {lacking}.")
        return replace(cells, frame=cells.frame.filter(rows))

    cells = keep(_has_action(cells, columns.action), "without an action")
    filled = pl.DataFrame({name: cells.scores(name).is_not_null() for name in columns.outcomes})
    rounds = _strata(cells, [columns.round] if columns.round else [])
    begun = pl.Series(np.isin(rounds, rounds[filled.to_numpy().any(axis=1)]))
    cells = keep(begun, "in rounds that have no outcomes yet" if begun.any() else "without an outcome")
    if columns.round and _has_students(cells, columns):
        pairs = pl.DataFrame({"student": student_ids(cells, columns.student), "round": cells.ids(columns.round)})
        first = pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series()
        cells = keep(first, "that repeat an earlier row's student and round")
    return cells, notes


def _has_students(cells: Cells, columns: LogColumns) -> bool:
    return bool(columns.student) or cells.has(STUDENT[:-1])


def _has_action(cells: Cells, column: str) -> pl.Series:
    """`none` is a common name for the control, though elsewhere it marks an empty cell."""
    written = cells.column(column).cast(pl.String).str.strip_chars().str.to_lowercase()
    return cells.ids(column, optional=True).is_not_null() | written.eq_missing("none")


def _joined(cells: Cells, table: pl.DataFrame, column: str | None) -> tuple[Cells, list[str]]:
    ids = student_ids(cells, column).alias("student")
    found = ids.is_in(table["student"].implode())
    if not found.any():
        raise UserError(f"None of the students in {cells.source}, such as '{ids[0]}', took the first assessment.")
    added = ids.to_frame().join(table, on="student", how="left", maintain_order="left").drop("student")
    notes = [f"{(~found).sum():,} students took no first assessment, and count as average."] * (not found.all())
    return replace(cells, frame=cells.frame.with_columns(added)), notes


def _actions(cells: Cells, column: str) -> Array:
    """Each row's action, under the first spelling of those that differ only in case, width or a full stop."""
    frame = cells.ids(column).fill_null("none").to_frame("name")
    plain = pl.col("name").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    names = frame.select(pl.col("name").first().over(plain)).to_series()
    if not 2 <= names.n_unique() <= MAX_ACTIONS:
        raise UserError(
            f"{cells.source}: column '{column}' must hold 2 to {MAX_ACTIONS} actions, not {names.n_unique()}."
        )
    return np.array(names.to_list())


def _outcome(cells: Cells, column: str, columns: LogColumns, notes: list[str]) -> tuple[Array, Scale]:
    if columns.above is not None:
        scores = cells.scores(column)
        mark = scores.median() if columns.above == "median" else columns.above
        if not isinstance(mark, float):
            raise UserError(f"{cells.source}: column '{column}' is empty, so it has no median.")
        notes.append(f"'{column}' counts as right above {mark:g}.")
        return (scores > mark).cast(pl.Float64).to_numpy(), (0, 1)
    stated = columns.scale.get(column) if isinstance(columns.scale, dict) else columns.scale
    scale = stated or find_scale(cells, column, columns.credit.get(column, 1))
    if not stated and scale != (0, 1):
        notes.append(f"'{column}' is read as a score from {scale[0]:g} to {scale[1]:g}. `scale` sets other limits.")
    remedy = "If it stands for no result, empty the cell. If it is a score, set `scale` to the lowest and highest."
    return shares(cells, column, scale, remedy).to_numpy(), scale


def _probability(cells: Cells, column: str | None) -> Array | Literal["uniform"] | None:
    if column is None:
        return None
    if column == "uniform":
        return "uniform"
    values = cells.numbers(column)
    usable = values.is_between(0, 1, closed="none").fill_null(False)
    cells.refuse(column, ~usable, "is not a probability above 0 and below 1", "Every action must have had a chance.")
    return values.to_numpy()


def _strata(cells: Cells, columns: Sequence[str]) -> Array:
    groups = [cells.ids(name).rank("dense").fill_null(0).to_numpy() for name in columns]
    return np.unique(np.column_stack([np.zeros(len(cells.frame)), *groups]), axis=0, return_inverse=True)[1].ravel()
