"""Giving ids dense integer codes."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.parsing import JOINER, Table

ROW = "__row__"
_NUMBER = re.compile(r"-?[0-9]{1,300}(\.[0-9]+)?")
_DIGITS = re.compile(r"[0-9]+")


def natural_order(ids: Iterable[str]) -> list[str]:
    """By value if all are numbers. Otherwise as text, with runs of digits by value: `Q2` comes before `Q10`."""
    ids = sorted(ids)
    if all(map(_NUMBER.fullmatch, ids)):
        return sorted(ids, key=float)
    return sorted(ids, key=_padded)


def place_among(ids: pl.Series, new: str) -> int:
    """How many of `ids`, which are in natural order, would come before `new`."""
    return bisect_left(cast("Sequence[str]", ids), _padded(new), key=_padded)


def _padded(text: str) -> str:
    return _DIGITS.sub(lambda run: run[0].zfill(24), text)


def vocabulary_of(column: str) -> str:
    """The entry of `Catalog.ids` that a column's codes refer to."""
    return {"key": "option", "parent": "subject"}.get(column, column)


def labels_in(tables: Sequence[Table]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for table in tables:
        for column, labels in table.labels.items():
            if column != "text":
                found.setdefault(vocabulary_of(column), set()).update(filter(None, labels))
    return found


def recode(table: Table, column: str, codes: Sequence[int | None]) -> pl.Series:
    """The column with each position replaced by the code of its label."""
    lookup = pl.Series(column, codes, pl.Int8 if vocabulary_of(column) == "option" else pl.Int32)
    return lookup.gather(table.frame[column])


def code_tables(tables: Sequence[Table], ids: Mapping[str, list[str]]) -> None:
    """Make positions in `ids` of the columns that it covers, so that the tables share their codes."""
    for name, labels in ids.items():
        codes: dict[str | None, int] = {label: code for code, label in enumerate(labels)}
        for table in tables:
            for column in [column for column in table.labels if vocabulary_of(column) == name]:
                table.frame = table.frame.with_columns(
                    recode(table, column, list(map(codes.get, table.labels[column])))
                )
                table.labels[column] = list(labels)


def subjects_in(lists: Iterable[str]) -> set[str]:
    return {subject for label in lists for subject in label.split(JOINER)}


def tag_arrays(lists: Sequence[str], codes: Mapping[str, int]) -> tuple[Array, Array]:
    """`Catalog.tag_starts` and `Catalog.tag_subjects` for the subject lists with these labels."""
    members = [sorted(codes[subject] for subject in label.split(JOINER)) for label in lists]
    starts = np.cumsum([0, *map(len, members)], dtype=np.int64)
    return starts, np.array([code for each in members for code in each], np.int32)


def merge_subjects(table: Table, repeats: pl.DataFrame, identity: Sequence[str]) -> None:
    """Give the first of each group of `repeats` all the group's subjects. Column `ROW` is the place in `table`."""
    groups = repeats.group_by(identity).agg(pl.col(ROW).first(), pl.col("tags").drop_nulls().unique().sort())
    groups = groups.filter(pl.col("tags").list.len() > 0).sort(ROW)
    labels = table.labels["tags"]
    merged: dict[tuple[int, ...], int] = {}
    codes = [merged.setdefault(tuple(each), len(labels) + len(merged)) for each in groups["tags"].to_list()]
    labels += [JOINER.join(sorted(subjects_in(labels[code] or "" for code in each))) for each in merged]
    table.frame = table.frame.with_columns(table.frame["tags"].scatter(groups[ROW], pl.Series(codes, dtype=pl.Int32)))
