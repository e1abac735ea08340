"""The canonical answer log, and its files in the `data` artifact."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.data.coding import vocabulary_of
from pipeline.data.parsing import JOINER
from pipeline.errors import UserError
from pipeline.files import read_json, write_json

ANSWERS = "answers.parquet"
RESULTS = ("student", "question", "correct", "option", "key")
VERSION = 2
_SMALL_BYTES = 16 << 20
_ARRAYS = ("tag_starts", "tag_subjects", "question_tags", "parents")


@dataclass(frozen=True)
class Log:
    """`answers` is sorted by student, time, order and question. docs/data.md lists its columns."""

    answers: pl.DataFrame
    catalog: Catalog


def decoded(log: Log) -> pl.DataFrame:
    """The answers under the user's own ids, with `subjects` as lists, and dates as datetimes in the log's zone."""
    catalog, columns = log.catalog, log.answers.to_dict()
    for name, column in columns.items():
        if name == "tags":
            columns[name] = catalog.ids[name].str.split(JOINER).gather(column)
        elif vocabulary_of(name) in catalog.ids:
            columns[name] = catalog.ids[vocabulary_of(name)].gather(column)
        elif name == "birth" or (name == "time" and catalog.calendar):
            stamps = (column * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
            columns[name] = stamps.dt.date() if name == "birth" else stamps.dt.convert_time_zone(catalog.timezone)
    if catalog.question_text is not None:
        columns["question_text"] = catalog.question_text.gather(log.answers["question"])
    return pl.DataFrame(columns).rename({"tags": "subjects"}, strict=False)


def load_log(folder: Path, columns: Collection[str] | None = None) -> Log:
    """The whole log, or those of `columns` that it has."""
    schema = pl.scan_parquet(folder / ANSWERS, glob=False).collect_schema()
    names = [name for name in schema if columns is None or name in columns]

    # A large log is read column by column, so that the pieces of one are freed before the next is read.
    groups = [names] if (folder / ANSWERS).stat().st_size < _SMALL_BYTES else [[name] for name in names]
    parts = (pl.read_parquet(folder / ANSWERS, columns=group, glob=False).rechunk() for group in groups)
    return Log(pl.DataFrame([column for part in parts for column in part]), load_catalog(folder))


def load_catalog(folder: Path) -> Catalog:
    about = read_json(folder / "catalog.json")
    if about["version"] > VERSION:
        raise UserError(f"{folder} holds data in format {about['version']}, and this release reads {VERSION}. Retrain.")
    row = pl.read_parquet(folder / "catalog.parquet", glob=False)
    return Catalog(
        ids={name: row[f"ids {name}"][0].alias(name) for name in about["ids"]},
        subject_names=row["subject_names"][0],
        calendar=about["calendar"],
        timezone=about.get("timezone", "UTC"),
        signals=tuple(about.get("signals", ())),
        keys=tuple(about.get("keys", ())),
        question_text=row["question_text"][0].alias("text") if "question_text" in row else None,
        question_vectors=np.array(row["question_vectors"][0].to_numpy()) if "question_vectors" in row else None,
        **{name: np.array(row[name][0].to_numpy()) for name in _ARRAYS},
    )


def save_log(log: Log, folder: Path) -> None:
    catalog = log.catalog
    lists = {f"ids {name}": ids for name, ids in catalog.ids.items()} | {"subject_names": catalog.subject_names}
    lists |= {name: pl.Series(getattr(catalog, name)) for name in _ARRAYS}
    optional = {"question_text": catalog.question_text, "question_vectors": catalog.question_vectors}
    lists |= {name: pl.Series(values) for name, values in optional.items() if values is not None}
    pl.DataFrame({name: values.implode() for name, values in lists.items()}).write_parquet(folder / "catalog.parquet")
    about = {
        "calendar": catalog.calendar,
        "timezone": catalog.timezone,
        "signals": catalog.signals,
        "keys": catalog.keys,
    }
    write_json(folder / "catalog.json", {"version": VERSION, "ids": list(catalog.ids), **about})
    write_frame(log.answers, folder / ANSWERS)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Write bytes that depend on the values alone, not on how many threads or chunks made them."""
    frame.rechunk().write_parquet(path, compression="lz4", statistics=False, row_group_size=1 << 18)
