"""Looking at the user's files, and writing the top of a stages.yaml for them."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from pipeline.data import eedi
from pipeline.data.archives import Source, size_of
from pipeline.data.headers import Header
from pipeline.data.inspection import guess_reading
from pipeline.data.layout import Layout, find_layout, read_headers
from pipeline.data.roles import FILE_ORDER, IDENTIFIED_BY
from pipeline.data.settings import DataSettings, Reading
from pipeline.data.sources import Sources, locate
from pipeline.data.time_formats import CALENDAR
from pipeline.errors import UserError

Protocol = Literal["completion", "forecast"]

# Smaller data is read in full, so that `init` reports its faults and the file that it writes is known to run.
_TRIAL_BYTES = 32 << 20
_PROTOCOLS = {
    "completion": "fills in hidden answers from all the student's others; `forecast` uses only earlier ones",
    "forecast": "each answer is predicted from earlier ones only; `completion` uses later ones too",
}


@dataclass(frozen=True)
class InitRequest:
    """The arguments of `init`. Paths are as typed, and `reading` has any other settings of the `data:` block."""

    dir: Path
    answers: Path | None = None
    test: Path | None = None
    questions: Path | None = None
    students: Path | None = None
    subjects: Path | None = None
    protocol: Protocol | None = None
    preset: str = "default"
    columns: Mapping[str, str | None] = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    """What a preset needs to know of the data.

    Attributes:
        header: The YAML down to the end of the `data:` block, with a final newline.
        stages: Lines to put under `stages:`, indented and with a final newline, or nothing.
        columns: The columns that the log will have.
        calendar: Whether its times are dates.
        rows: About how many answers it will have.
    """

    header: str
    stages: str
    protocol: Protocol
    columns: frozenset[str]
    calendar: bool
    rows: int


def survey(request: InitRequest, half: str = "1_2", simulated: int = 100_000) -> Survey:
    """`half` is the Eedi half to take if both are there, and `simulated` the size of the log if none is given."""
    settings = _settings(request)
    sources = locate(settings, Path(), half)
    if request.answers and not sources.download:
        settings = guess_reading(sources.tables, settings)
    headers = {table: Header(names, [], "text") for table, names in eedi.HEADERS.items() if not request.answers}
    headers |= read_headers(sources.tables, settings)
    ordered = {"time", "order"} & set(find_layout(headers, settings, forecast=False, demographics=True).columns)
    is_eedi = sources.download or not request.answers
    protocol = request.protocol or ("forecast" if ordered and not is_eedi else "completion")
    layout = find_layout(headers, settings, forecast=protocol == "forecast", demographics=True)
    top = f"version: 1\nprotocol: {protocol}  # {_PROTOCOLS[protocol]}\n\n"
    if not request.answers:
        block = "data:\n  needs: [simulate]  # simulated data; for your own, see `chalkboost init --help`\n"
        block += "".join(f"  {line}\n" for line in _paths(request, sources))
        stages = f"  simulate: {{kind: simulate, answers: {simulated}, seed: 0}}\n"
        return Survey(top + block, stages, protocol, frozenset(layout.columns), True, simulated)
    rows, settings, notes = _trial(sources, layout, settings, headers["answers"])
    lines = [*_paths(request, sources), *_reading(settings, layout, headers), *(f"# {note}" for note in notes)]
    block = "data:\n" + "".join(f"  {line}\n" for line in lines)
    return Survey(top + block, "", protocol, frozenset(layout.columns), layout.calendar, rows)


def quote(value: object) -> str:
    """`value` as one line of YAML that reads back the same, whatever text it holds."""
    if isinstance(value, list):
        return f"[{', '.join(map(quote, value))}]"
    plain = isinstance(value, str) and re.fullmatch(r"(\.\./|[A-Za-z/])[A-Za-z0-9_./-]*", value)
    if plain and str(value).lower() not in ("null", "true", "false", "yes", "no", "on", "off", "y", "n"):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def path_from(folder: Path, path: Path) -> str:
    """`path` for a YAML file in `folder`: relative if it is in or beside that folder, or else absolute."""
    folder, path = folder.resolve(), path.expanduser().resolve()
    near = path.is_relative_to(folder.parent) and folder.parent != folder.parent.parent
    return (Path(os.path.relpath(path, folder)) if near else path).as_posix()


def _given(request: InitRequest) -> dict[str, Path]:
    names = ("answers", "test", "questions", "students", "subjects")
    return {name: path for name in names if (path := getattr(request, name))}


def _settings(request: InitRequest) -> DataSettings:
    paths = {name: str(path) for name, path in _given(request).items()}
    try:
        return DataSettings.model_validate({**paths, "columns": request.columns, **request.reading})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, first['loc'][:2]))}: {first['msg']}".lstrip(": ")) from None


def _paths(request: InitRequest, sources: Sources) -> Iterator[str]:
    paths, download = _given(request), sources.download
    if download and isinstance(own := download.find("test.csv"), Path):
        paths.setdefault("test", own)
    yield from (f"{name}: {quote(path_from(request.dir, path))}" for name, path in paths.items())
    if download:
        yield f"half: {quote(download.half)}"
        absent = [
            Path(name.format(half=download.half)) for table, name in eedi.FILES.items() if table not in sources.tables
        ]
        yield from (f"# Not found: {path.as_posix()}, nested or flat." for path in absent)
    if "test" not in paths and request.answers:
        official = "official_test: private  # which of the download's test sets to predict"
        yield official if sources.test else "# test: test.csv  # rows to predict"


def _reading(settings: DataSettings, layout: Layout, headers: Mapping[str, Header]) -> Iterator[str]:
    yield "columns:  # what each column means; null ignores one"
    mapping: dict[str, str | None] = {}
    for table, roles in reversed(layout.tables.items()):
        own = {role: header for role, header in roles.items() if role != IDENTIFIED_BY.get(table)}
        mapping = mapping | {role: header for role, header in own.items() if header in headers[table].names}
    declared = (*settings.keys, *settings.features)
    found = (role for roles in layout.tables.values() for role in roles if role in mapping and role not in declared)
    yield from (f"  {role}: {quote(mapping[role])}" for role in dict.fromkeys(found))
    yield from (f"  {role}: null" for role, header in settings.columns.items() if not header and role not in mapping)
    if layout.file_order:
        yield f"  order: {FILE_ORDER}  # no column orders the answers, so each student's rows must be oldest first"
    chosen = settings.model_dump(include=set(Reading.model_fields) - {"columns"}, exclude_defaults=True)
    yield from (f"{name}: {quote(value)}" for name, value in chosen.items())
    used = {*layout.tables["answers"].values(), *settings.wide}
    if unused := [name for name in headers["answers"].names if name not in used]:
        yield f"# Not used: {quote(unused[:12])}. List ids under `keys` and numbers under `features`."


def _trial(
    sources: Sources, layout: Layout, settings: DataSettings, header: Header
) -> tuple[int, DataSettings, list[str]]:
    """The number of answers, the settings with the time format that was found, and what reading had to repair."""
    if sum(map(size_of, sources.tables.values())) > _TRIAL_BYTES:
        return _estimate_rows(sources.tables["answers"], header) * max(1, len(settings.wide)), settings, []
    from pipeline.data.build import build_log

    built = build_log(sources.tables, layout, settings)
    if sources.test and size_of(sources.test) <= _TRIAL_BYTES:
        built.reader.read(sources.test)
    if (format := built.reader.recipe.formats.get("time", CALENDAR)) != CALENDAR:
        settings = settings.model_copy(update={"time_format": format})
    return built.log.answers.height, settings, built.notes.sentences()


def _estimate_rows(source: Source, header: Header) -> int:
    width = sum(len(cell) + 1 for row in header.sample for cell in row) / max(1, len(header.sample))
    packing = 1 if header.format == "text" and not source.name.endswith(".gz") else 4
    return round(packing * size_of(source) / max(1.0, width))
