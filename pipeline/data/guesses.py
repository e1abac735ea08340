"""What `init` works out from a sample of the cells, where the headers alone would mislead."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

from pipeline.data.layout import map_columns, read_headers
from pipeline.data.roles import ABSENT, LOCAL_NAMES, MAXIMUM_ROW, OPTIONAL_ROLES, USUAL_NAMES
from pipeline.data.settings import DataSettings
from pipeline.tables.frames import Origin
from pipeline.tables.headers import (
    Header,
    MissingColumns,
    as_span,
    find_column,
    matcher,
    read_header,
    simplify,
    unnumbered,
)
from pipeline.tables.time_formats import ELAPSED, sample_format

_MOST_OPTIONS = 12
_CLOCK = r"(1899-12-3\d )?\d{1,2}:\d\d(:[\d.]+)?\s*([AaPp][Mm])?"
_NUMBER = r"\W*\d[\d\WeE]*"
# The cells of a wide sheet's questions: chosen letters, results, or numbered options, marks and codes.
_ANSWER_CELLS = (
    r"[A-Ha-h]",
    r"(?i)[01]([.,]\d+)?|true|false|yes|no|y|n|correct|incorrect|right|wrong",
    r"\d([.,]\d+)?|-\d+|99+",
)


def guess_reading(tables: Mapping[str, Origin], settings: DataSettings) -> DataSettings:
    """`settings` with the questions of a wide sheet, or with columns set aside whose cells do not suit their name."""
    try:
        headers = read_headers(tables, settings)
    except MissingColumns:
        sheet = read_header(tables["answers"], (), settings.encoding)
        is_long = "question" in settings.columns or find_column(sheet.names, USUAL_NAMES["question"])
        if settings.wide or is_long or not (questions := _wide_questions(sheet, settings)):
            raise
        settings = settings.model_copy(update={"wide": as_span(sheet.names, questions)})
        headers = read_headers(tables, settings)
    roles = map_columns(headers, settings, forecast=False, demographics=True).tables["answers"]
    header = headers["answers"]
    cells = {role: _filled(header, name) for role, name in roles.items() if name in header.names}
    changes: dict[str, object] = dict.fromkeys(_unsuited(cells, roles, header))
    if "time" in cells and (clock := find_clock(header, roles["time"])):
        changes["clock"] = clock
    return settings.model_copy(
        update={"columns": changes | {str(role): name for role, name in settings.columns.items()}}
    )


def find_clock(header: Header, date: str) -> str | None:
    """The column of clock times that goes with a column of bare dates."""
    clock = find_column(header.names, ("time", "time_of_day"))
    if clock is None or clock == date or not _all(_CLOCK, _filled(header, clock)):
        return None
    return None if any(re.search(r"[1-9]\d?:|:\d?[1-9]", cell) for cell in _filled(header, date)) else clock


def _unsuited(cells: Mapping[str, list[str]], roles: Mapping[str, str], header: Header) -> list[str]:
    roles_out = [role for role in ("order", "confidence") if cells.get(role) and not _mostly(_NUMBER, cells[role])]
    free_text = max(len({cell.upper() for cell in cells.get(role, [])}) for role in ("option", "key")) > _MOST_OPTIONS
    if free_text and "correct" in roles:
        roles_out += [role for role in ("option", "key") if role in roles]
    if cells.get("time") and simplify(roles["time"]) == "time" and _is_duration(cells["time"], roles, header):
        roles_out.append("time")
    return roles_out


def _is_duration(times: list[str], roles: Mapping[str, str], header: Header) -> bool:
    """A column called just `time` often says how long an answer took, and then it does not keep rising."""
    if _all(_CLOCK, times):
        return True
    students = header.values(roles["student"]) if roles["student"] in header.names else []
    if sample_format(times) != ELAPSED or len(students) != len(times) or not _all(r"\d+([.,]\d+)?", times):
        return sample_format(times) == ELAPSED
    rows = sorted(zip(students, (float(cell.replace(",", ".")) for cell in times), strict=True), key=lambda row: row[0])
    rises = [a[1] <= b[1] for a, b in pairwise(rows) if a[0] == b[0]]
    return not rises or sum(rises) < 0.9 * len(rises)


def _wide_questions(sheet: Header, settings: DataSettings) -> list[str]:
    """The largest set of columns that hold answers of one kind, narrowed to those named alike if most are."""
    known = [name for role in ("student", *OPTIONAL_ROLES["answers"]) for name in USUAL_NAMES[role]]
    known += ["total", "sum", "grade", "mark", "year", "age", *LOCAL_NAMES["wide", "student"]]
    is_known, skipped = matcher([*known, *settings.declared]), {*ABSENT, *map(str.lower, settings.no_answer)}
    columns = (name for name in sheet.names if not is_known(name))
    cells = {name: [cell for cell in _filled(sheet, name)[:40] if cell.lower() not in skipped] for name in columns}
    marks = any(simplify(cell) in MAXIMUM_ROW for row in sheet.sample for cell in row[:3])
    patterns = (*_ANSWER_CELLS, r"\d{1,3}([.,]\d+)?") if marks else _ANSWER_CELLS
    kinds = [[name for name, values in cells.items() if values and _mostly(kind, values)] for kind in patterns]
    names = kinds[0] if len(kinds[0]) >= 3 else max(kinds, key=len)
    if len(names) < 2:
        return []
    shape, count = Counter(map(unnumbered, names)).most_common(1)[0]
    names = [name for name in cells if unnumbered(name) == shape] if 2 * count > len(names) else names
    return names if len(names) >= 3 else []


def _filled(header: Header, name: str) -> list[str]:
    return [cell for cell in header.values(name) if simplify(cell) not in ("", "na", "nan", "null", "none")]


def _all(pattern: str, cells: list[str]) -> bool:
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def _mostly(pattern: str, cells: list[str]) -> bool:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells) >= 0.8 * len(cells)
