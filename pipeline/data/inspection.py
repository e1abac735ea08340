"""Working out the `data:` block for a user's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import ValidationError

from pipeline.config.params import first_fault
from pipeline.data.build import Built, build_log
from pipeline.data.guesses import guess_reading
from pipeline.data.layout import ColumnMap, map_columns, read_headers
from pipeline.data.repairs import is_constant
from pipeline.data.roles import IDENTIFIED_BY, USUAL_NAMES
from pipeline.data.settings import DataSettings
from pipeline.data.sources import METADATA, Sources, locate
from pipeline.errors import UserError
from pipeline.tables.frames import InMemory, Origin, as_origin, bytes_in
from pipeline.tables.headers import Header
from pipeline.tables.time_formats import CALENDAR

Protocol = Literal["completion", "forecast"]

# Smaller data is read in full, so that its faults are reported at once and the settings are known to work.
TRIAL_BYTES = 32 << 20


@dataclass(frozen=True)
class Findings:
    """`settings` names every column that is used. For large data, `rows` is an estimate and the cells are not read."""

    settings: DataSettings
    layout: ColumnMap
    protocol: Protocol
    rows: int
    unused: list[str]
    notes: list[str]
    students: int | None = None
    scopes: dict[str, str | None] = field(default_factory=dict)


def read_answers(
    answers: object, *, protocol: Protocol | None = None, demographics: bool = True, **settings: Any
) -> tuple[Built, Findings]:
    """Find what `init` finds, and build the log, traced. Any table among the `data:` settings may be a frame."""
    given = {"answers": answers} | {name: settings.pop(name, None) for name in (*METADATA, "test")}
    tables = {name: as_origin(table, f"The frame of {name}") for name, table in given.items() if table is not None}
    frames = {name: table for name, table in tables.items() if isinstance(table, InMemory)}
    stated = data_settings({name: str(table) for name, table in tables.items() if name not in frames} | settings)
    files, test = locate(stated, Path()), frames.pop("test", None)
    sources = replace(files, tables={**files.tables, **frames}, test=test or files.test)
    return _read(sources, stated, protocol, demographics, trace=True)


def data_settings(values: Mapping[str, Any]) -> DataSettings:
    try:
        return DataSettings.model_validate(values)
    except ValidationError as error:
        raise UserError(first_fault(error, DataSettings)) from None


def inspect(sources: Sources, given: DataSettings, protocol: Protocol | None) -> Findings:
    if sum(map(bytes_in, sources.tables.values())) > TRIAL_BYTES:
        return _from_headers(sources, given, protocol, True)
    built, found = _read(sources, given, protocol, True)
    if sources.test and bytes_in(sources.test) <= TRIAL_BYTES:
        built.reader.read(sources.test)
    return found


def _read(
    sources: Sources, given: DataSettings, protocol: Protocol | None, demographics: bool, trace: bool = False
) -> tuple[Built, Findings]:
    found = _from_headers(sources, given, protocol, demographics)
    built = build_log(sources.tables, found.layout, found.settings, trace=trace)
    answers = built.log.answers
    guessed = [role for role in ("time", "order") if found.settings.columns.get(role) and role not in given.columns]
    if idle := [role for role in guessed if is_constant(answers[role])]:
        given = given.model_copy(update={"columns": given.columns | dict.fromkeys(idle)})
        return _read(sources, given, protocol, demographics, trace)
    format = built.reader.recipe.formats.get("time", CALENDAR)
    settings = found.settings.model_copy(update={} if format == CALENDAR else {"time_format": format})
    layout = replace(found.layout, calendar=built.log.catalog.calendar)
    read = replace(found, settings=settings, layout=layout, notes=built.notes.sentences())
    scopes = {key: _scope(answers, key) for key in layout.keys}
    return built, replace(read, rows=answers.height, students=answers["student"].n_unique(), scopes=scopes)


def _scope(answers: pl.DataFrame, key: str) -> str | None:
    for owner in ("question", "student", "quiz"):
        if owner in answers and answers.select(owner, key).drop_nulls().unique()[owner].is_unique().all():
            return owner
    return None


def _from_headers(sources: Sources, given: DataSettings, protocol: Protocol | None, demographics: bool) -> Findings:
    settings = given if sources.download else guess_reading(sources.tables, given)
    headers = read_headers(sources.tables, settings)
    layout = map_columns(headers, settings, forecast=False, demographics=True)
    ordered = {"time", "order"} & set(layout.columns) and not sources.download and not settings.wide
    protocol = protocol or ("forecast" if ordered else "completion")
    mapping = _mapping(layout, headers)
    stated = {role: header for role, header in settings.columns.items() if role not in mapping}
    settings = settings.model_copy(update={"columns": mapping | stated})
    layout = map_columns(headers, settings, forecast=protocol == "forecast", demographics=demographics)
    unused = [
        name
        for table, header in headers.items()
        for name in header.names
        if table not in ("subjects", "vectors") and name not in (*layout.tables.get(table, {}).values(), *settings.wide)
    ]
    rows = _estimate_rows(sources.tables["answers"], headers["answers"]) * max(1, len(settings.wide))
    return Findings(settings, layout, protocol, rows, unused, [])


def _mapping(layout: ColumnMap, headers: Mapping[str, Header]) -> dict[str, str]:
    """Each role's header in the first table that has it."""
    mapping: dict[str, str] = {}
    for table, roles in layout.tables.items():
        for role, header in roles.items():
            if role in USUAL_NAMES and role != IDENTIFIED_BY.get(table) and header in headers[table].names:
                mapping.setdefault(role, header)
    return mapping


def _estimate_rows(source: Origin, header: Header) -> int:
    if isinstance(source, InMemory):
        return source.frame.height
    width = sum(len(cell) + 1 for row in header.sample for cell in row) / max(1, len(header.sample))
    packing = 1 if header.format == "text" and not source.name.endswith(".gz") else 4
    return round(packing * bytes_in(source) / max(1.0, width))
