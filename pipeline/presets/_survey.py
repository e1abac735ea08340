"""Looking at the user's files, and writing the top of a stages.yaml for them."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pipeline.data import eedi
from pipeline.data.inspection import Findings, Protocol, data_settings, inspect
from pipeline.data.layout import map_columns, read_headers
from pipeline.data.roles import FILE_ORDER
from pipeline.data.settings import DataSettings, Reading
from pipeline.data.sources import Sources, locate
from pipeline.intervals import FEWEST_STUDENTS

_FEW_STUDENTS, _FEW_TIMES = 10, 10
_REMARKS = {
    "keys": "  # ids that are known before the answer",
    "signals": "  # known only after the answer, so used only as history",
}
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
    vectors: Path | None = None
    more_answers: Sequence[Path] = ()
    joined: Mapping[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Survey:
    """What a preset needs to know of the data.

    Attributes:
        header: The YAML down to the end of the `data:` block, with a final newline.
        stages: Lines to put under `stages:`, indented and with a final newline, or nothing.
        columns: The columns that the log will have.
        calendar: Whether its times are dates.
        rows: About how many answers it will have.
        students: How many students, if they were counted.
        times: How many different times the answers have, if they were counted.
        questions: How many questions were answered: in a large log, within its first rows. None if not counted.
        keys: Each declared key, and `question`, `student` or `quiz` if it is constant within that, or else None.
        features: The declared numbers that are known before the answer.
        signals: The declared numbers that are known only after it.
        text: Whether questions have text or vectors.
    """

    header: str
    stages: str
    protocol: Protocol
    columns: frozenset[str]
    calendar: bool
    rows: int
    students: int | None = None
    keys: Mapping[str, str | None] = field(default_factory=dict)
    features: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    text: bool = False
    times: int = 0
    questions: int | None = None

    def split(self) -> dict[str, object]:
        """The `by` and shares that this log can take. `by` is left out where the protocol's default will do."""
        if self.protocol != "forecast" or self.students is None:
            return {"tune": 0.1, "holdout": 0.1}
        if self.students < _FEW_STUDENTS and self.times >= _FEW_TIMES:
            return {"by": "time", "tune": 0.1, "holdout": 0.1}
        if self.students < 3:
            return {"by": "question", "tune": 0.1, "holdout": 0.1}
        # One class would otherwise leave too few held-out students for any interval.
        return {"tune": 0.1, "holdout": min(max(round(FEWEST_STUDENTS / self.students, 2), 0.1), 0.25)}


def survey(request: InitRequest, half: str = "1_2", simulated: int = 100_000) -> Survey:
    """`half` is the Eedi half to take if both are there, and `simulated` the size of the log if none is given."""
    settings = _settings(request)
    sources = locate(settings, Path(), half)
    if not request.answers:
        return _simulated(request, sources, settings, simulated)
    return survey_of(inspect(sources, settings, request.protocol), list(_paths(request, sources)))


def survey_of(found: Findings, paths: Sequence[str] = ()) -> Survey:
    """`paths` are the lines of the `data:` block that say where the tables are."""
    layout = found.layout
    header = _top(
        found.protocol, [*paths, *_reading(found), *(f"# {_one_line(note)}" for note in (*found.remarks, *found.notes))]
    )
    sized = Survey(header, "", found.protocol, frozenset(layout.columns), layout.calendar, found.rows, found.students)
    keys = {key: found.scopes.get(key) for key in layout.keys}
    return replace(
        sized,
        keys=keys,
        features=layout.features,
        signals=layout.signals,
        text=layout.text,
        times=found.times,
        questions=found.questions,
    )


def _simulated(request: InitRequest, sources: Sources, settings: DataSettings, answers: int) -> Survey:
    protocol = request.protocol or "completion"
    headers = read_headers(sources.tables, settings, simulated={})
    columns = map_columns(headers, settings, forecast=False, demographics=True).columns
    lines = [
        "needs: [simulate]  # simulated data; for your own, see `chalkboost init --help`",
        *_paths(request, sources),
    ]
    stages = f"  simulate: {{kind: simulate, answers: {answers}, seed: 0}}\n"
    return Survey(_top(protocol, lines), stages, protocol, frozenset(columns), True, answers)


def _top(protocol: Protocol, data: list[str]) -> str:
    block = "".join(f"  {line}\n" for line in data)
    return f"version: 1\nprotocol: {protocol}  # {_PROTOCOLS[protocol]}\n\ndata:\n{block}"


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def quote(value: object) -> str:
    """`value` as one line of YAML that reads back the same, whatever text it holds."""
    if isinstance(value, list):
        return f"[{', '.join(map(quote, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{quote(name)}: {quote(item)}' for name, item in value.items())}}}"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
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
    names = ("answers", "test", "questions", "students", "subjects", "vectors")
    return {name: path for name in names if (path := getattr(request, name))}


def _settings(request: InitRequest) -> DataSettings:
    paths: dict[str, object] = {name: str(path) for name, path in _given(request).items()}
    if request.more_answers:
        paths["answers"] = [str(path) for path in (request.answers, *request.more_answers)]
    return data_settings({**paths, "columns": {**request.columns, **request.joined}, **request.reading})


def _paths(request: InitRequest, sources: Sources) -> Iterator[str]:
    paths, download = _given(request), sources.download
    if download and isinstance(own := download.find("test.csv"), Path):
        paths.setdefault("test", own)
    written: dict[str, object] = {name: path_from(request.dir, path) for name, path in paths.items()}
    if request.more_answers:
        written["answers"] = [written["answers"], *(path_from(request.dir, path) for path in request.more_answers)]
    yield from (f"{name}: {quote(path)}" for name, path in written.items())
    if download:
        yield f"half: {quote(download.half)}"
        absent = [
            Path(name.format(half=download.half)) for table, name in eedi.FILES.items() if table not in sources.tables
        ]
        yield from (f"# Not found: {path.as_posix()}, nested or flat." for path in absent)
    if "test" not in paths and request.answers:
        official = "official_test: private  # which of the download's test sets to predict"
        yield official if sources.test else "# test: test.csv  # rows to predict"


def _reading(found: Findings) -> Iterator[str]:
    settings, timed = found.settings, "time" in found.layout.columns
    if settings.columns or found.layout.file_order:
        yield "columns:  # what each column means; null ignores one"
    for role, header in settings.columns.items():
        if role != "order" or not found.layout.file_order:
            yield f"  {role}: {quote(header)}"
    if found.layout.file_order:
        yield f"  order: {FILE_ORDER}  # each student's rows must be oldest first{', where times tie' * timed}"
    chosen = settings.model_dump(include=set(Reading.model_fields) - {"columns"}, exclude_defaults=True)
    yield from (f"{name}: {quote(value)}{_REMARKS.get(name, '')}" for name, value in chosen.items())
    if found.unused:
        yield f"# Not used: {quote(found.unused[:16])}{' and more' * (len(found.unused) > 16)}"
        yield "# To use one, list it under `keys` (ids), `features` (numbers) or `signals` (known only afterwards)."
