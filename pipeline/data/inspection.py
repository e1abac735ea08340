"""Working out the `data:` block for a user's files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pipeline.data.build import build_log
from pipeline.data.guesses import guess_reading
from pipeline.data.layout import Layout, find_layout, read_headers
from pipeline.data.repairs import is_constant
from pipeline.data.roles import IDENTIFIED_BY, USUAL_NAMES
from pipeline.data.settings import DataSettings
from pipeline.data.sources import Sources
from pipeline.tables.archives import Source, size_of
from pipeline.tables.headers import Header
from pipeline.tables.time_formats import CALENDAR

Protocol = Literal["completion", "forecast"]

# Smaller data is read in full, so that its faults are reported at once and the settings are known to work.
TRIAL_BYTES = 32 << 20


@dataclass(frozen=True)
class Findings:
    """`settings` names every column that is used. For large data, `rows` is an estimate and the cells are not read."""

    settings: DataSettings
    layout: Layout
    protocol: Protocol
    rows: int
    unused: list[str]
    notes: list[str]
    students: int | None = None


def inspect(sources: Sources, given: DataSettings, protocol: Protocol | None) -> Findings:
    found = _from_headers(sources, given, protocol)
    if sum(map(size_of, sources.tables.values())) > TRIAL_BYTES:
        return found
    built = build_log(sources.tables, found.layout, found.settings)
    answers = built.log.answers
    guessed = [role for role in ("time", "order") if found.settings.columns.get(role) and role not in given.columns]
    if idle := [role for role in guessed if is_constant(answers[role])]:
        return inspect(sources, given.model_copy(update={"columns": given.columns | dict.fromkeys(idle)}), protocol)
    if sources.test and size_of(sources.test) <= TRIAL_BYTES:
        built.reader.read(sources.test)
    format = built.reader.recipe.formats.get("time", CALENDAR)
    settings = found.settings.model_copy(update={} if format == CALENDAR else {"time_format": format})
    layout = replace(found.layout, calendar=built.log.catalog.calendar)
    read = replace(found, settings=settings, layout=layout, notes=built.notes.sentences())
    return replace(read, rows=answers.height, students=answers["student"].n_unique())


def _from_headers(sources: Sources, given: DataSettings, protocol: Protocol | None) -> Findings:
    settings = given if sources.download else guess_reading(sources.tables, given)
    headers = read_headers(sources.tables, settings)
    layout = find_layout(headers, settings, forecast=False, demographics=True)
    ordered = {"time", "order"} & set(layout.columns) and not sources.download and not settings.wide
    protocol = protocol or ("forecast" if ordered else "completion")
    mapping = _mapping(layout, headers)
    stated = {role: header for role, header in settings.columns.items() if role not in mapping}
    settings = settings.model_copy(update={"columns": mapping | stated})
    layout = find_layout(headers, settings, forecast=protocol == "forecast", demographics=True)
    unused = [
        name
        for table, header in headers.items()
        for name in header.names
        if table != "subjects" and name not in (*layout.tables.get(table, {}).values(), *settings.wide)
    ]
    rows = _estimate_rows(sources.tables["answers"], headers["answers"]) * max(1, len(settings.wide))
    return Findings(settings, layout, protocol, rows, unused, [])


def _mapping(layout: Layout, headers: Mapping[str, Header]) -> dict[str, str]:
    """Each role's header in the first table that has it."""
    mapping: dict[str, str] = {}
    for table, roles in layout.tables.items():
        for role, header in roles.items():
            if role in USUAL_NAMES and role != IDENTIFIED_BY.get(table) and header in headers[table].names:
                mapping.setdefault(role, header)
    return mapping


def _estimate_rows(source: Source, header: Header) -> int:
    width = sum(len(cell) + 1 for row in header.sample for cell in row) / max(1, len(header.sample))
    packing = 1 if header.format == "text" and not source.name.endswith(".gz") else 4
    return round(packing * size_of(source) / max(1.0, width))
