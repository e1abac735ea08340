"""Which column of which table plays each role, decided from headers alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.data.eedi import HEADERS
from pipeline.data.roles import (
    CANONICAL,
    DEMOGRAPHIC,
    FILE_ORDER,
    IDENTIFIED_BY,
    LOCAL_NAMES,
    OPTIONAL_ROLES,
    USUAL_NAMES,
)
from pipeline.data.settings import Reading
from pipeline.errors import UserError
from pipeline.tables.frames import Origin
from pipeline.tables.headers import Expected, Header, MissingColumns, describe_missing, find_column, read_header
from pipeline.tables.time_formats import ELAPSED, sample_format


@dataclass(frozen=True)
class ColumnMap:
    """`tables` maps each table that is read to its roles and declared columns, and those to their headers."""

    tables: dict[str, dict[str, str]]
    columns: tuple[str, ...]
    file_order: bool
    calendar: bool
    keys: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()

    @property
    def text(self) -> bool:
        """Whether questions have text or vectors."""
        return "vectors" in self.tables or any("text" in roles for roles in self.tables.values())


def read_headers(sources: Mapping[str, Origin], reading: Reading, *, simulated: bool = False) -> dict[str, Header]:
    """With `simulated`, the tables that are not given are the simulator's, which may not exist yet."""
    made = {table: Header(names, [], "text") for table, names in HEADERS.items() if simulated}
    return made | {table: _header(table, source, reading) for table, source in sources.items()}


def map_columns(headers: Mapping[str, Header], reading: Reading, *, forecast: bool, demographics: bool) -> ColumnMap:
    tables = {table: _roles(table, header.names, reading) for table, header in headers.items()}
    _check_mapped(tables, headers, reading)
    if reading.wide and "questions" in tables and find_column(headers["questions"].names, reading.wide[-1]):
        tables["questions"] = {"key": "key"}
    if reading.wide:
        tables["answers"] |= _wide_roles(tables, headers["answers"])
    for name in reading.declared:
        _declare(name, tables, headers)
    if not demographics:
        tables = {table: _impersonal(table, roles) for table, roles in tables.items()}
    _check_complete(tables, headers["answers"].names)
    tables = {table: roles for table, roles in tables.items() if table != "students" or len(roles) > 1}
    present = {role for table, roles in tables.items() if table != "subjects" for role in roles}
    wants_file_order = reading.columns.get("order") == FILE_ORDER and "order" not in present
    file_order = wants_file_order or (forecast and not present & {"time", "order"})
    implied = {"step": True, "correct": True, "order": file_order, "tags": "subjects" in present}
    present |= {name for name, holds in implied.items() if holds}
    columns = tuple(name for name in (*CANONICAL, *reading.declared) if name in present)
    declared = (reading.keys, reading.features, reading.signals)
    kinds = (tuple(name for name in names if name in present) for names in declared)
    return ColumnMap(tables, columns, file_order, _calendar(tables, headers, reading), *kinds)


def key_row(names: Sequence[str]) -> list[bool]:
    """Which students' names in a wide sheet mark its answer key."""
    return [find_column([name], (*USUAL_NAMES["key"], "answers", "correct answers")) is not None for name in names]


def _choices(table: str, role: str, reading: Reading) -> Sequence[str]:
    """The headers that may play `role`. A metadata table may spell its id differently from the log."""
    usual = (*USUAL_NAMES[role], *LOCAL_NAMES.get(("wide" if reading.wide and table == "answers" else table, role), ()))
    mapped = next(([header] if header else [] for name, header in reading.columns.items() if name == role), None)
    if IDENTIFIED_BY.get(table) == role:
        return (*(mapped or ()), *usual)
    return usual if mapped is None else mapped


def _required(table: str, reading: Reading) -> list[str]:
    return [IDENTIFIED_BY[table]] if table != "answers" else ["student"] if reading.wide else ["student", "question"]


def _header(table: str, source: Origin, reading: Reading) -> Header:
    expected: Expected = [_choices(table, role, reading) or [role] for role in _required(table, reading)]
    if table == "answers" and reading.wide:
        expected = reading.wide
    try:
        return read_header(source, expected, reading.encoding)
    except MissingColumns as error:
        if table == "questions" and reading.wide:
            return read_header(source, (), reading.encoding)
        raise MissingColumns(f"{error} Name the right one under `columns`.") from None


def _roles(table: str, names: list[str], reading: Reading) -> dict[str, str]:
    """Each header plays one role at most, and one that the settings name is kept for that use."""
    claims: dict[str, str] = {header: role for role, header in reading.columns.items() if header}
    claims |= dict.fromkeys([*reading.declared, *reading.wide], "")
    claimed = {find_column(names, header): role for header, role in claims.items()}
    roles: dict[str, str] = {}
    own = (*_required(table, reading), *OPTIONAL_ROLES[table])
    for role in own:
        taken = {header for header, owner in claimed.items() if owner != role and owner in (*own, "")}
        free = [name for name in names if name not in taken and name not in roles.values()]
        if header := find_column(free, _choices(table, role, reading)):
            roles[role] = header
    return roles


def _check_mapped(tables: Mapping[str, dict[str, str]], headers: Mapping[str, Header], reading: Reading) -> None:
    for role, header in reading.columns.items():
        found = any(role in roles for roles in tables.values())
        if header and not found and (role, header) != ("order", FILE_ORDER):
            if list(reading.columns.values()).count(header) > 1 or header in reading.declared:
                raise UserError(f"The column '{header}' is given more than one role.")
            raise UserError(describe_missing(f"`columns.{role}`: the data", header, _all_names(headers)))


def _wide_roles(tables: Mapping[str, dict[str, str]], sheet: Header) -> dict[str, str]:
    """The columns that a wide sheet has once it is made long. With a key its cells are options, or else results."""
    roles = tables["answers"]
    for role in ("correct", "option", "key", "answer_id", "subjects"):
        roles.pop(role, None)
    in_sheet = "student" in roles and any(key_row(sheet.values(roles["student"])))
    cells = ["option", "key"] if in_sheet else ["option"] if "key" in tables.get("questions", {}) else ["correct"]
    return {role: roles.get(role, role) for role in ("student", "question", *cells)}


def _declare(name: str, tables: Mapping[str, dict[str, str]], headers: Mapping[str, Header]) -> None:
    for table, roles in tables.items():
        if table not in ("subjects", "vectors") and (header := find_column(headers[table].names, name)):
            roles[name] = header
            return
    raise UserError(describe_missing("The data", name, _all_names(headers)))


def _impersonal(table: str, roles: dict[str, str]) -> dict[str, str]:
    if table == "students":
        return {role: header for role, header in roles.items() if role in ("student", "group")}
    personal = [name for role in DEMOGRAPHIC for name in USUAL_NAMES[role]]
    return {role: header for role, header in roles.items() if not find_column([role], personal)}


def _check_complete(tables: Mapping[str, dict[str, str]], names: list[str]) -> None:
    answers, questions = tables["answers"], tables.get("questions", {})
    for role in ("student", "question"):
        if role not in answers:
            raise UserError(f"The answers have no column left for the {role}. Name it under `columns`.")
    if "correct" not in answers and not ("option" in answers and "key" in answers | questions):
        raise MissingColumns(
            f"{describe_missing('The table of answers', USUAL_NAMES['correct'], names)} "
            "Name the right one under `columns`, or give the chosen option and the correct one (`option`, `key`)."
        )
    if "details" in tables and "answer_id" not in answers:
        raise UserError("`details` is joined on an answer id, but the answers have none. Set `columns.answer_id`.")
    if "questions" in tables and "question" not in questions and "key" not in questions:
        raise UserError("The table of questions needs a column of question ids, or one named `key`.")


def _calendar(tables: Mapping[str, dict[str, str]], headers: Mapping[str, Header], reading: Reading) -> bool:
    samples = [headers[table].values(roles["time"]) for table, roles in tables.items() if "time" in roles]
    return bool(samples) and (reading.time_format or sample_format(samples[0])) != ELAPSED


def _all_names(headers: Mapping[str, Header]) -> list[str]:
    return sorted({name for header in headers.values() for name in header.names})
