"""The layouts that `init` knows by their headers. Each is only a choice of the general settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipeline.data.heads import OPENING, PAIR_COLUMNS, line_records, scored_pairs, starts_with_count
from pipeline.data.roles import FILE_ORDER
from pipeline.tables.frames import InMemory, Origin
from pipeline.tables.headers import Header, head_text, matcher, read_header
from pipeline.tables.reading import read_table
from pipeline.tables.time_formats import ELAPSED_MS, MONTH_FIRST

_DATASHOP_RESULTS = {
    "hint": 0, "initial_hint": 0, "hint_level_change": 0, "bug": 0, "error": 0, "ok": 1, "study": None, "unknown": None,
    "ungraded": None,
}  # fmt: skip
# R writes `KC (Default)` as `KC..Default.`.
_MODEL = r"KC ?\(.*\)|KC\.(?!Category).*\."
_USUAL_MODELS = ("KC (Default)", "KC (SubSkills)", "KC (KTracedSkills)", "KC (Original)", "KC (Textbook)")


@dataclass(frozen=True)
class Export:
    """A layout's name, its `data:` settings, remarks on the choices that were made, and columns to leave alone."""

    name: str
    settings: dict[str, Any]
    remarks: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _File:
    source: Origin
    header: Header
    encoding: str | None

    def first(self, *names: str) -> str | None:
        return matcher(self.header.names)(names)

    def every(self, *names: str) -> list[str]:
        return [header for header in map(self.first, names) if header]

    def has(self, *names: str) -> bool:
        return len(self.every(*names)) == len(names)


def recognise(source: Origin, encoding: str | None) -> Export | None:
    header = read_header(source, (), encoding)
    file = _File(source, header, encoding)
    layouts: list[Callable[[_File], Export | None]] = [_assistments, _datashop, _riiid, _pykt_folds, _canvas, _lines]
    return next(filter(None, (layout(file) for layout in layouts)), None)


def _found(columns: dict[str, Any]) -> dict[str, Any]:
    """A role that the layout's own header does not fill is left to be found by its usual names."""
    return {role: header for role, header in columns.items() if header}


def _assistments(file: _File) -> Export | None:
    """`position` is an assignment's place on the class's page, and `answer_id` the option that was chosen."""
    first = file.first
    if file.has("user_id", "log_id", "sequence_id", "correct") and not first("problem_id"):
        return Export("ASSISTments 2015", {"columns": {"question": first("sequence_id"), "order": first("log_id")}})
    if not (first("problem_id") and first("assistment_id", "ms_first_response", "fraction_of_hints_used")):
        return None
    order = first("order_id", "problem_log_id", "action_id", "action_num")
    if not (order or first("fraction_of_hints_used")):
        return None
    unusual = {"student": first("ITEST_id"), "subjects": first("list_skill_ids")}
    columns = _found(unusual) | {"order": order, "answer_id": None, "option": None}
    times = file.every("ms_first_response", "ms_first_response_time", "overlap_time", "time_taken", "time_on_task")
    signals = [*times, *file.every("hint_count", "fraction_of_hints_used", "attempt_count", "bottom_hint")]
    return Export("ASSISTments", {"columns": columns, "signals": signals})


def _datashop(file: _File) -> Export | None:
    """A step is named only within its problem, and a hint on the first attempt is wrong."""
    first = file.first
    result = first("First Attempt", "Correct First Attempt", "Outcome")
    if not (file.has("Anon Student Id", "Problem Name", "Step Name") and result):
        return None
    time, by_step = first("First Transaction Time", "Time", "Step Start Time"), result != first("Outcome")
    subjects, remarks = _kc_model(file)
    columns: dict[str, Any] = {"question": file.every("Problem Name", "Step Name"), "correct": result}
    columns |= _found({"time": time, "subjects": subjects, "order": FILE_ORDER, "quiz": first("Problem Hierarchy")})
    settings: dict[str, Any] = {"columns": columns, "subject_separator": subjects and "~~"}
    settings["signals"] = file.every("Step Duration (sec)", "Duration (sec)", "Incorrects", "Hints")
    if result != first("Correct First Attempt"):
        settings["results"] = _DATASHOP_RESULTS
    if first("Sample", "Sample Name"):
        # A row that is in several of the exported samples is given once for each.
        identity = file.every("Problem View", "First Transaction Time") if by_step else file.every("Transaction Id")
        columns["answer_id"] = identity if len(identity) > 1 else None if by_step else first("Transaction Id")
    if not by_step:
        attempt = first("Attempt At Step")
        settings |= {"where": {attempt: ["1"]}} if attempt else {"first_attempts": True}
    dates = [date for cell in (file.header.values(time) if time else ()) if (date := re.match(r"(\d\d?)/\d", cell))]
    if dates and all(int(date[1]) <= 12 for date in dates):
        settings["time_format"] = MONTH_FIRST
        remarks.append(
            f"{dates[0].string!r} is taken to have the month first, as in DataShop. Otherwise set `time_format`."
        )
    models = [name for name in file.header.names if name.startswith("KC")]
    return Export(f"DataShop {'student-step' if by_step else 'transaction'} export", settings, remarks, models)


def _kc_model(file: _File) -> tuple[str | list[str] | None, list[str]]:
    """The data set's own model if it has one. Otherwise the finest that labels most steps and groups them."""
    models = [name for name in file.header.names if re.fullmatch(_MODEL, name) and ") (" not in name]
    if not models:
        return None, []
    ids = file.every("Problem Name", "Step Name")
    rows = read_table(file.source, only=[*ids, *models], encoding=file.encoding, start=True)
    steps, usual = rows.n_unique(ids), file.every(*_USUAL_MODELS)
    fullest, automatic = max(rows[name].count() for name in models), file.every("KC (Single-KC)", "KC (Unique-step)")

    def merit(name: str) -> tuple[int, ...]:
        kinds, filled = rows[name].drop_nulls().n_unique(), rows[name].count()
        real = name not in automatic and kinds > 1 and filled > fullest / 2
        place = len(usual) - usual.index(name) if real and name in usual else 0
        return place, real, 1 < kinds <= max(steps / 4, 2), filled >= 0.9 * fullest, kinds

    chosen = max(models, key=merit)
    columns = [name for name in file.header.names if re.fullmatch(rf"{re.escape(chosen)}( \(\d+\)|\.\d+)?", name)]
    others = [name for name in models if name != chosen]
    remark = f"The subjects are {chosen}. Other KC models: {', '.join(others[:8])}{', ...' * (len(others) > 8)}"
    return columns if len(columns) > 1 else chosen, [remark] if others else []


def _riiid(file: _File) -> Export | None:
    """Lectures share the questions' column of ids, and a bundle is answered before any of its results is shown."""
    if not file.has("user_id", "content_id", "content_type_id", "answered_correctly"):
        return None
    bundle = {"together": file.first("task_container_id")} if file.has("task_container_id", "timestamp") else {}
    settings = {"where": {file.first("content_type_id"): ["0", "false"]}, "time_format": ELAPSED_MS}
    signals = file.every("prior_question_elapsed_time", "prior_question_had_explanation")
    return Export("Riiid", settings | {"columns": bundle, "signals": signals})


def _pykt_folds(file: _File) -> Export | None:
    """Padding, and answers that a sliding window repeats, have a mask of -1."""
    first = file.first
    if not (file.has("uid", "responses") and first("questions", "concepts")):
        return None
    columns = {"student": first("uid"), "question": first("questions", "concepts"), "correct": first("responses")}
    columns |= {"subjects": first("questions") and first("concepts"), "time": first("timestamps"), "order": FILE_ORDER}
    settings = {
        "shape": "lists",
        "columns": columns,
        "signals": file.every("usetimes"),
        "subject_separator": columns["subjects"] and "_",
    }
    where = {header: ["1"] for header in file.every("selectmasks")}
    return Export("pyKT fold file", settings | {"where": where, "same_answer": first("is_repeat")})


def _canvas(file: _File) -> Export | None:
    if not (scored_pairs(file.header.names) and file.first("n correct", "submitted", "section_id")):
        return None
    columns = {
        "student": file.first("id", "sis_id", "name") or "student",
        "group": file.first("section"),
        "order": None,
    }
    totals = file.every("attempt", "n correct", "n incorrect", "score")
    return Export("Canvas student analysis", {"shape": "pairs", "columns": columns | PAIR_COLUMNS}, ignored=totals)


def _lines(file: _File) -> Export | None:
    """pyKT gives each student six lines, AKT four, and DKT three. Where a line is `NA`, the data lacks it."""
    if isinstance(file.source, InMemory) or file.header.format != "text":
        return None
    if not starts_with_count(file.source, file.encoding):
        return None
    text = head_text(file.source, file.encoding)
    for name, fields in _LINE_FILES.items():
        records = line_records(text, len(fields))
        if records and all(_is_record(record, fields.index("correct")) for record in records):
            named = _line_roles(fields, records)
            columns = {"order": FILE_ORDER} | ({"time": "time"} if "time" in named else {})
            settings = {"lines": named, "columns": columns, "signals": list({"response_time"} & {*named})}
            return Export(name, settings | ({"subject_separator": "_"} if "subjects" in named else {}))
    return None


def _line_roles(fields: list[str | None], records: list[list[str]]) -> list[str | None]:
    """Without questions, the concepts stand in. Four-line files come in both orders, and have more questions."""
    lines = dict(zip(fields, zip(*records, strict=True), strict=True))
    kinds = {field: {cell for line in own for cell in line.split(",")} - {"NA"} for field, own in lines.items()}
    fewer = "student" not in fields and len(kinds["question"]) < len(kinds.get("subjects", ()))
    swap = {"question": "subjects", "subjects": "question"} if fewer or not kinds["question"] else {}
    return [swap.get(field, field) if field and kinds[field] else None for field in fields]


_LINE_FILES: dict[str, list[str | None]] = {
    "pyKT data.txt": ["student", "question", "subjects", "correct", "time", "response_time"],
    "AKT four-line file": [None, "question", "subjects", "correct"],
    "DKT three-line file": [None, "question", "correct"],
}


def _is_record(lines: list[str], results: int) -> bool:
    lengths = {line.count(",") for line in lines[1:] if line != "NA"}
    opens = OPENING.fullmatch(lines[0])
    return bool(opens and len(lengths) == 1 and re.fullmatch(r"[01](\.0)?(,\s*[01](\.0)?)*", lines[results]))
