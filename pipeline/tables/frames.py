"""Tables that are already in memory: polars and pandas frames, a dict of columns, or a list of dicts."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pipeline.errors import UserError
from pipeline.tables.archives import Source, size_of

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False)
class InMemory:
    """A frame, and what messages call it. Its rows count as lines from 1."""

    frame: "pl.DataFrame"
    name: str = "The frame"

    def __str__(self) -> str:
        return self.name


Origin: TypeAlias = Source | InMemory


def as_origin(table: object, name: str = "The frame") -> Origin:
    """A path as a `Path`, and any other table as a frame that messages call `name`."""
    if isinstance(table, Origin):
        return table
    return Path(table) if isinstance(table, str | os.PathLike) else InMemory(as_frame(table, name), name)


def bytes_in(origin: Origin) -> int:
    return int(origin.frame.estimated_size()) if isinstance(origin, InMemory) else size_of(origin)


def is_pandas(table: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(table, pandas.DataFrame)


def as_frame(table: Any, name: str = "The table") -> "pl.DataFrame":
    """A polars frame from a polars or pandas frame, a LazyFrame, a dict of columns or a list of dicts."""
    import polars as pl

    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.collect() if isinstance(table, pl.LazyFrame) else table
    if is_pandas(table):
        table = _pandas_columns(table, name)
    elif isinstance(table, Sequence) and all(isinstance(row, Mapping) for row in table):
        table = {key: [row.get(key) for row in table] for key in dict.fromkeys(key for row in table for key in row)}
    elif not isinstance(table, Mapping):
        raise UserError(
            f"{name} is of type {type(table).__name__}. Give a path, a polars or pandas frame, a dict of columns or a "
            "list of dicts."
        )
    try:
        return pl.DataFrame({str(key): _column(values) for key, values in table.items()}, strict=False)
    except (pl.exceptions.PolarsError, TypeError, ValueError) as error:
        raise UserError(f"{name} cannot be made a table: {str(error).splitlines()[0]}") from None


def _pandas_columns(table: Any, name: str) -> dict[str, Any]:
    """The columns, and any named index, which is where pandas users often keep an id."""
    if repeated := list(table.columns[table.columns.duplicated()]):
        raise UserError(f"{name} has two columns named '{repeated[0]}'. Rename or remove one.")
    levels = [level for level in table.index.names if level is not None and level not in table.columns]
    return {level: table.index.get_level_values(level).to_series() for level in levels} | dict(table.items())


def _column(values: Any) -> Any:
    """polars' own conversion from pandas needs pyarrow for text, which would add 180 MB to every install."""
    import numpy as np
    import polars as pl

    if isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.dtype == object):
        return _from_objects(list(values))
    if not hasattr(values, "notna"):
        return values
    if getattr(values.dtype, "tz", None) is not None:
        return _column(values.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufMm":
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(values.dtype.kind)
        return pl.Series(values.to_numpy(unit), nan_to_null=True)
    return _from_objects(values.astype(object).where(values.notna(), None).tolist())


def _from_objects(values: list[Any]) -> "pl.Series":
    """Values of mixed types become text, so that none is lost to the type of the first. So do objects such as UUIDs."""
    import polars as pl

    with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
        if (typed := pl.Series(values)).dtype != pl.Object:
            return typed
    return pl.Series([None if value is None or value != value else str(value) for value in values], dtype=pl.String)
