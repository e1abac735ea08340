"""The canonical answer log, and its files in the `data` artifact."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.errors import UserError
from pipeline.files import read_json, write_json

ANSWERS = "answers.parquet"
RESULTS = ("student", "question", "correct", "option", "key")
VERSION = 1
_ARRAYS = ("tag_starts", "tag_subjects", "question_tags", "parents")


@dataclass(frozen=True)
class Log:
    """`answers` is sorted by student, time, order and question. docs/data.md lists its columns."""

    answers: pl.DataFrame
    catalog: Catalog


def load_log(folder: Path, columns: Collection[str] | None = None) -> Log:
    """The whole log, or those of `columns` that it has."""
    names = [name for name in pl.read_parquet_schema(folder / ANSWERS) if columns is None or name in columns]

    # Column by column, so that the pieces of one are freed before the next is read.
    def read(name: str) -> pl.Series:
        return pl.read_parquet(folder / ANSWERS, columns=[name], glob=False).to_series().rechunk()

    return Log(pl.DataFrame(list(map(read, names))), load_catalog(folder))


def load_catalog(folder: Path) -> Catalog:
    about = read_json(folder / "catalog.json")
    if about["version"] != VERSION:
        raise UserError(f"{folder} holds data in format {about['version']}, and this release reads {VERSION}. Retrain.")
    row = pl.read_parquet(folder / "catalog.parquet", glob=False)
    return Catalog(
        ids={name: row[f"ids {name}"][0].alias(name) for name in about["ids"]},
        subject_names=row["subject_names"][0],
        calendar=about["calendar"],
        **{name: np.array(row[name][0].to_numpy()) for name in _ARRAYS},
    )


def save_log(log: Log, folder: Path) -> None:
    catalog = log.catalog
    lists = {f"ids {name}": ids for name, ids in catalog.ids.items()} | {"subject_names": catalog.subject_names}
    lists |= {name: pl.Series(getattr(catalog, name)) for name in _ARRAYS}
    pl.DataFrame({name: values.implode() for name, values in lists.items()}).write_parquet(folder / "catalog.parquet")
    write_json(folder / "catalog.json", {"version": VERSION, "ids": list(catalog.ids), "calendar": catalog.calendar})
    write_frame(log.answers, folder / ANSWERS)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Write bytes that depend on the values alone, not on how many threads or chunks made them."""
    frame.rechunk().write_parquet(path, compression="lz4", statistics=False, row_group_size=1 << 18)
