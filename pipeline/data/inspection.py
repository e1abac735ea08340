"""Working out the `data:` block for a user's files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from pipeline.config.params import first_fault
from pipeline.data.build import Built, build_log
from pipeline.data.exports import recognise
from pipeline.data.guesses import guess_reading
from pipeline.data.layout import ColumnMap, map_columns, read_headers, unused_columns
from pipeline.data.repairs import is_constant
from pipeline.data.roles import IDENTIFIED_BY, USUAL_NAMES
from pipeline.data.sample_checks import Sample
from pipeline.data.settings import DataSettings
from pipeline.data.shapes import answer_files
from pipeline.data.sources import METADATA, Sources, locate
from pipeline.errors import UserError
from pipeline.tables.frames import InMemory, Origin, as_origin, bytes_in
from pipeline.tables.headers import Header, spanned
from pipeline.tables.time_formats import CALENDAR

Protocol = Literal["completion", "forecast"]

# Smaller data is read in full, so that its faults are reported at once and the settings are known to work.
TRIAL_BYTES = 32 << 20


@dataclass(frozen=True)
class Findings:
    """`settings` names every column that is used. `notes` say what was dropped or repaired, `remarks` what was chosen.

    Of large data `init` reads only the start, so `rows` is an estimate and there are no notes.
    """

    settings: DataSettings
    layout: ColumnMap
    protocol: Protocol
    rows: int
    unused: list[str]
    notes: list[str]
    students: int | None = None
    remarks: list[str] = field(default_factory=list)
    times: int = 0
    questions: int | None = None
    scopes: dict[str, str | None] = field(default_factory=dict)


def read_answers(
    answers: object, *, protocol: Protocol | None = None, demographics: bool = True, **settings: Any
) -> tuple[Built, Findings]:
    """Find what `init` finds, and build the log, traced. Any table among the `data:` settings may be a frame."""
    if isinstance(answers, list | tuple) and answers and all(isinstance(each, str | Path) for each in answers):
        settings["answers"], answers = [str(each) for each in answers], None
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
        return _from_start(sources, given, protocol, True)
    built, found = _read(sources, given, protocol, True)
    if sources.test and bytes_in(sources.test) <= TRIAL_BYTES:
        built.reader.read(sources.test)
    return found


def _read(
    sources: Sources, given: DataSettings, protocol: Protocol | None, demographics: bool, trace: bool = False
) -> tuple[Built, Findings]:
    found = _from_start(sources, given, protocol, demographics)
    built = build_log(sources.tables, found.layout, found.settings, trace=trace)
    answers = built.log.answers
    guessed = [
        role
        for role in ("time", "order")
        if role in found.layout.tables["answers"] | found.layout.tables.get("details", {}) and role not in given.columns
    ]
    if idle := [role for role in guessed if is_constant(answers[role])]:
        given = given.model_copy(update={"columns": given.columns | dict.fromkeys(idle)})
        return _read(sources, given, protocol, demographics, trace)
    formats = built.reader.recipe.formats
    learned = {"time_format": formats.get("time"), "subject_separator": formats.get("subjects")}
    settings = found.settings.model_copy(
        update={name: value for name, value in learned.items() if value not in (None, CALENDAR)}
    )
    layout = replace(found.layout, calendar=built.log.catalog.calendar)
    read = replace(found, settings=settings, layout=layout, notes=built.notes.sentences(), scopes=built.scopes)
    times = answers["time"].n_unique() if "time" in answers else 0
    return built, replace(
        read,
        rows=answers.height,
        students=answers["student"].n_unique(),
        times=times,
        questions=answers["question"].n_unique(),
    )


def _from_start(sources: Sources, given: DataSettings, protocol: Protocol | None, demographics: bool) -> Findings:
    """What the headers and the first rows say. The Eedi download needs no guesses."""
    guess = _Guess(given, protocol or "completion") if sources.download else _guess(sources.tables, given, protocol)
    settings, headers = guess.settings, read_headers(sources.tables, guess.settings)
    mapping = _mapping(_all_columns(headers, settings), headers)
    mapping = {role: header for role, header in mapping.items() if header not in settings.joined}
    stated = {role: header for role, header in settings.columns.items() if role not in mapping}
    settings = settings.model_copy(update={"columns": mapping | stated})
    layout = map_columns(headers, settings, forecast=guess.protocol == "forecast", demographics=demographics)
    unused = [name for names in unused_columns(headers, layout, settings).values() for name in names]
    rows = _estimate_rows(sources, headers["answers"], settings)
    found = Findings(settings, layout, guess.protocol, rows, unused, [], remarks=guess.remarks)
    return replace(found, scopes=dict(guess.scopes), questions=guess.questions)


@dataclass(frozen=True)
class _Guess:
    settings: DataSettings
    protocol: Protocol
    remarks: list[str] = field(default_factory=list)
    scopes: Mapping[str, str] = field(default_factory=dict)
    questions: int | None = None


def _guess(tables: Mapping[str, Origin], given: DataSettings, protocol: Protocol | None) -> _Guess:
    """The user's settings come first, then a known layout's, then what the headers and the cells suggest."""
    export = None if given.wide else recognise(tables["answers"], given.encoding)
    settings = guess_reading(tables, _under(given, export.settings) if export else given)
    headers = read_headers(tables, settings)
    sample = Sample.of(tables, headers, _all_columns(headers, settings), settings)
    checked = sample.corrections()
    settings = _under(settings, checked.settings)
    layout = _all_columns(headers, settings)
    ordered = {"time", "order"} & set(layout.columns) and not settings.wide and settings.shape != "pairs"
    protocol = protocol or ("forecast" if ordered else "completion")
    added = sample.under(layout, settings).additions(protocol == "forecast", export)
    found = [] if "signals" in given.model_fields_set else added.settings["signals"]
    settings = _under(settings, added.settings).model_copy(update={"signals": [*settings.signals, *found]})
    recognised = [f"Recognised layout: {export.name}.", *export.remarks] if export else []
    return _Guess(settings, protocol, [*recognised, *checked.remarks, *added.remarks], added.scopes, sample.questions())


def _all_columns(headers: Mapping[str, Header], settings: DataSettings) -> ColumnMap:
    return map_columns(headers, settings, forecast=False, demographics=True)


def _under(given: DataSettings, chosen: Mapping[str, Any]) -> DataSettings:
    """`given`, with the `chosen` settings where it has none. A column that it has a use for gets no other."""
    own = {name: getattr(given, name) for name in given.model_fields_set}
    taken = {*given.declared, *given.headers.values()} - {None}
    columns = {
        role: name for role, name in chosen.get("columns", {}).items() if isinstance(name, list) or name not in taken
    }
    lists = {
        kind: [name for name in chosen[kind] if name not in taken] for kind in ("keys", "signals") if kind in chosen
    }
    settings = {name: value for name, value in {**chosen, **lists}.items() if value}
    return data_settings(settings | own | {"columns": columns | given.columns})


def _mapping(layout: ColumnMap, headers: Mapping[str, Header]) -> dict[str, str]:
    """Each role's header in the first table that has it."""
    mapping: dict[str, str] = {}
    for table, roles in layout.tables.items():
        for role, header in roles.items():
            if role in USUAL_NAMES and role != IDENTIFIED_BY.get(table) and header in headers[table].names:
                mapping.setdefault(role, header)
    return mapping


def _estimate_rows(sources: Sources, header: Header, settings: DataSettings) -> int:
    files = answer_files(sources.tables)
    questions = max(1, len(spanned(header.names, settings.wide)))
    if isinstance(files[0], InMemory):
        return files[0].frame.height * questions
    width = sum(len(cell) + 1 for row in header.sample for cell in row) / max(1, len(header.sample))
    packing = 1 if header.format in ("text", "json") and not files[0].name.endswith(".gz") else 4
    return round(packing * sum(map(bytes_in, files)) / max(1.0, width)) * questions
