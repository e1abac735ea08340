"""Which column of which table plays each role, decided from headers alone."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.data.eedi import HEADERS
from pipeline.data.heads import scored_pairs, shaped_header, with_joined
from pipeline.data.roles import (
    CANONICAL,
    CREDIT,
    DEMOGRAPHIC,
    FILE_ORDER,
    IDENTIFIED_BY,
    KEY_ROW,
    LOCAL_NAMES,
    OPTIONAL_ROLES,
    USUAL_NAMES,
)
from pipeline.data.settings import Reading
from pipeline.errors import UserError
from pipeline.tables.frames import Origin
from pipeline.tables.headers import (
    Expected,
    Header,
    MissingColumns,
    describe_missing,
    find_column,
    matcher,
    read_header,
    simplify,
    span_ends,
    spanned,
)
from pipeline.tables.time_formats import is_calendar, sample_format


@dataclass(frozen=True)
class ColumnMap:
    """`tables` maps each table that is read to its roles and declared columns, and those to their headers.

    `headers` are all those of the answers, used or not, apart from a sheet's questions.
    """

    tables: dict[str, dict[str, str]]
    columns: tuple[str, ...]
    file_order: bool
    calendar: bool
    keys: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    signals: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()

    @property
    def text(self) -> bool:
        """Whether questions have text or vectors."""
        return "vectors" in self.tables or any("text" in roles for roles in self.tables.values())


def read_headers(
    sources: Mapping[str, Origin], reading: Reading, *, simulated: Mapping[str, list[str]] | None = None
) -> dict[str, Header]:
    """`simulated` has the extra headers of a simulation, whose tables stand in for any that are not given."""
    made = {} if simulated is None else HEADERS
    extra = simulated or {}
    planned = {table: Header([*names, *extra.get(table, ())], [], "text") for table, names in made.items()}
    return planned | {
        table: _header(table, source, reading) for table, source in sources.items() if table in OPTIONAL_ROLES
    }


def map_columns(headers: Mapping[str, Header], reading: Reading, *, forecast: bool, demographics: bool) -> ColumnMap:
    tables = {table: _roles(table, header.names, reading) for table, header in headers.items()}
    _check_mapped(tables, headers, reading)
    if reading.wide and "questions" in tables and find_column(headers["questions"].names, span_ends(reading.wide)[-1]):
        tables["questions"] = {"key": "key"}
    if reading.wide:
        tables["answers"] |= _wide_roles(tables, headers["answers"], reading.wide)
    if reading.q_matrix:
        _check_present("`q_matrix`: the table of questions", span_ends(reading.q_matrix), headers.get("questions"))
        tables["questions"]["subjects"] = "subjects"
    _check_present("`where`: the table of answers", list(reading.where), headers["answers"])
    partial = CREDIT in reading.signals and "correct" in tables["answers"] and CREDIT not in _all_names(headers)
    for name in reading.declared:
        if not (partial and name == CREDIT):
            _declare(name, tables, headers)
    if not demographics:
        tables = {table: _impersonal(table, roles) for table, roles in tables.items()}
    _check_complete(tables, headers["answers"].names)
    tables = {table: roles for table, roles in tables.items() if table != "students" or len(roles) > 1}
    present = {role for table, roles in tables.items() if table != "subjects" for role in roles}
    wants_file_order = reading.headers.get("order") == FILE_ORDER and "order" not in present
    file_order = wants_file_order or (forecast and not present & {"time", "order"})
    implied = {"step": True, "correct": True, "order": file_order, "tags": "subjects" in present, CREDIT: partial}
    present |= {name for name, holds in implied.items() if holds}
    columns = tuple(name for name in (*CANONICAL, *reading.declared) if name in present)
    declared = (reading.keys, reading.features, reading.signals)
    keys, features, signals = (tuple(name for name in names if name in present) for names in declared)
    questions = set(spanned(headers["answers"].names, reading.wide).values())
    own = tuple(name for name in headers["answers"].names if name not in questions)
    return ColumnMap(tables, columns, file_order, _calendar(tables, headers, reading), keys, features, signals, own)


def unused_columns(headers: Mapping[str, Header], layout: ColumnMap, reading: Reading) -> dict[str, list[str]]:
    """Each table's headers that no setting accounts for."""
    parts = [part for parts in reading.joined.values() for part in parts]
    named = [*reading.wide, *reading.q_matrix, *reading.where, *parts, *filter(None, [reading.same_answer])]
    unused = {}
    for table, header in headers.items():
        used = {*layout.tables.get(table, {}).values(), *spanned(header.names, named).values(), *reading.joined}
        if reading.shape == "pairs":
            used |= {"student", *(name for pair in scored_pairs(header.names).items() for name in pair)}
        if table not in ("subjects", "vectors"):
            unused[table] = [name for name in header.names if name not in used]
    return unused


def _choices(table: str, role: str, reading: Reading) -> Sequence[str]:
    """The headers that may play `role`. A metadata table may spell its id differently from the log."""
    usual = (*USUAL_NAMES[role], *LOCAL_NAMES.get(("wide" if reading.wide and table == "answers" else table, role), ()))
    mapped = next(([header] if header else [] for name, header in reading.headers.items() if name == role), None)
    if IDENTIFIED_BY.get(table) == role:
        return (*(mapped or ()), *usual)
    return usual if mapped is None else mapped


def _required(table: str, reading: Reading) -> list[str]:
    return [IDENTIFIED_BY[table]] if table != "answers" else ["student"] if reading.wide else ["student", "question"]


def _header(table: str, source: Origin, reading: Reading) -> Header:
    choices = [_choices(table, role, reading) or [role] for role in _required(table, reading)]
    expected: Expected = [[reading.joined.get(name, [name])[0] for name in names] for names in choices]
    try:
        if table != "answers":
            return with_joined(read_header(source, expected, reading.encoding), reading)
        return with_joined(shaped_header(source, span_ends(reading.wide) or expected, reading), reading)
    except MissingColumns as error:
        if table == "questions" and reading.wide:
            return read_header(source, (), reading.encoding)
        raise MissingColumns(f"{error} Name the right one under `columns`.") from None


def _roles(table: str, names: list[str], reading: Reading) -> dict[str, str]:
    """Each header plays one role at most, and one that the settings name is kept for that use."""
    claims: dict[str, str] = {header: role for role, header in reading.headers.items() if header}
    claims |= dict.fromkeys([*reading.declared, *spanned(names, [*reading.wide, *reading.q_matrix])], "")
    find = matcher(names)
    claimed = {find(header): role for header, role in claims.items()}
    roles: dict[str, str] = {}
    own = (*_required(table, reading), *OPTIONAL_ROLES[table])
    for role in own:
        free = [name for name in names if claimed.get(name, role) == role or claimed[name] not in (*own, "")]
        free = [name for name in free if name not in roles.values()]
        if header := find_column(free, _choices(table, role, reading)):
            roles[role] = header
    if "out_of" not in reading.columns and not re.search("score|point|mark", simplify(roles.get("correct", ""))):
        roles.pop("out_of", None)
    return roles


def _check_present(source: str, wanted: Sequence[str], header: Header | None) -> None:
    names = header.names if header else []
    find = matcher(names)
    if missing := [name for name in wanted if not find(name)]:
        raise UserError(describe_missing(source, missing[0], names))


def _check_mapped(tables: Mapping[str, dict[str, str]], headers: Mapping[str, Header], reading: Reading) -> None:
    for role, header in reading.headers.items():
        found = any(role in roles for roles in tables.values())
        if header and not found and (role, header) != ("order", FILE_ORDER):
            if list(reading.headers.values()).count(header) > 1 or header in reading.declared:
                raise UserError(f"The column '{header}' is given more than one role.")
            raise UserError(describe_missing(f"`columns.{role}`: the data", header, _all_names(headers)))


def _wide_roles(tables: Mapping[str, dict[str, str]], sheet: Header, questions: list[str]) -> dict[str, str]:
    """The columns that a wide sheet has once it is made long. With a key its cells are options, or else results."""
    roles = tables["answers"]
    for role in ("correct", "option", "key", "answer_id", "subjects"):
        roles.pop(role, None)
    asked = set(spanned(sheet.names, questions).values())
    at = [sheet.places[name] for name in (roles.get("student"), *sheet.names) if name and name not in asked]
    labels = (next((row[place] for place in at if place < len(row) and row[place]), "") for row in sheet.sample)
    in_sheet = any(simplify(label) in KEY_ROW for label in labels)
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


def _calendar(tables: Mapping[str, dict[str, str]], headers: Mapping[str, Header], reading: Reading) -> bool:
    samples = [headers[table].values(roles["time"]) for table, roles in tables.items() if "time" in roles]
    return bool(samples) and is_calendar(reading.time_format or sample_format(samples[0]))


def _all_names(headers: Mapping[str, Header]) -> list[str]:
    return sorted({name for header in headers.values() for name in header.names})
