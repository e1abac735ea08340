"""From files of any shape to one table with a row per answer. Training and scoring both come through here."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import xxhash

from pipeline.config.text import decode
from pipeline.data.heads import OPENING, PAIR_COLUMNS, filled_lines, line_names, points_in, scored_pairs
from pipeline.data.results import among
from pipeline.data.settings import Reading
from pipeline.errors import UserError
from pipeline.tables.archives import Source, read_bytes
from pipeline.tables.cells import PER_FILE, Cells, as_text
from pipeline.tables.frames import InMemory, Origin
from pipeline.tables.headers import Expected, spanned
from pipeline.tables.lists import list_text
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE, read_start, read_table

_PART = " / "


def answer_files(tables: Mapping[str, Origin]) -> list[Origin]:
    """The files of the log, which are the tables `answers`, `answers 2` and so on."""
    names = sorted((name for name in tables if name.startswith("answers")), key=lambda name: (len(name), name))
    return [tables[name] for name in names]


def read_shaped(files: Sequence[Origin], expected: Expected, reading: Reading, notes: Notes, **options: Any) -> Cells:
    """The answers in `files` as one table, with the columns that `joined` makes. `options` are `read_table`'s."""
    parts = []
    for number, file in enumerate(files, 1):
        own = Notes()
        parts.append(_shaped(file, expected, reading, own, options))
        shift = number * PER_FILE * (len(files) > 1)
        notes.extend(note | {"lines": [line + shift for line in note["lines"]]} for note in own)
    return joined(parts[0] if len(parts) == 1 else _stacked(parts), reading)


def wanted_rows(cells: Cells, reading: Reading) -> pl.Series:
    """Which rows pass `where`, as far as the table has its columns."""
    keep = pl.repeat(True, cells.frame.height, eager=True)
    for name, values in reading.where.items():
        if cells.has(name):
            keep &= among(cells.column(name), values)
    return keep


def filtered(cells: Cells, reading: Reading, notes: Notes) -> Cells:
    if not reading.where or (keep := wanted_rows(cells, reading)).all():
        return cells
    if not keep.any():
        raise UserError(f"{cells.source} has no row that passes `where`: {reading.where}.")
    notes.add("Rows that do not pass `where`, dropped", cells.lines(~keep))
    return replace(cells, frame=cells.frame.filter(keep))


def joined(cells: Cells, reading: Reading) -> Cells:
    """The table with a column for each role that is made of several."""
    made = []
    for name, parts in reading.joined.items():
        if headers := [header for header in map(cells.find, parts) if header]:
            if name == reading.headers.get("subjects"):
                made.append(_all_subjects([cells.frame[header] for header in headers], reading).alias(name))
            elif len(headers) == len(parts):
                made.append(_one_id([cells.frame[header] for header in headers]).alias(name))
    return replace(cells, frame=cells.frame.with_columns(made)) if made else cells


def from_q_matrix(cells: Cells, reading: Reading) -> Cells:
    """The table of questions, with the headers under which each has a 1 as its `subjects`."""
    names = spanned(cells.frame.columns, reading.q_matrix).values()
    marked = [pl.when(cells.scores(name) > 0).then(pl.lit(name)) for name in names]
    return replace(cells, frame=cells.frame.with_columns(subjects=pl.concat_list(marked).list.drop_nulls()))


def _one_id(parts: list[pl.Series]) -> pl.Series:
    texts = [as_text(part).str.strip_chars().str.replace(r"^(\d+)\.0$", "${1}").fill_null("") for part in parts]
    whole = pl.select(pl.concat_str(texts, separator=_PART)).to_series()
    return whole.set(whole == _PART * (len(parts) - 1), None)


def _all_subjects(parts: list[pl.Series], reading: Reading) -> pl.Series:
    lists = [list_text(part).fill_null("").str.split(reading.subject_separator or "~~") for part in parts]
    return pl.select(pl.concat_list(lists)).to_series()


def _stacked(parts: list[Cells]) -> Cells:
    """Files may spell a header differently, and one may have numbers where another has text."""
    frames = [
        part.frame.rename({name: parts[0].find(name) or name for name in part.frame.columns}).with_columns(
            pl.col(LINE).cast(pl.Int64) + number * PER_FILE
        )
        for number, part in enumerate(parts, 1)
    ]
    first = frames[0].schema
    mixed = {name for frame in frames for name, dtype in frame.schema.items() if first.get(name, dtype) != dtype}
    frames = [frame.with_columns(list_text(frame[name]) for name in mixed & {*frame.columns}) for frame in frames]
    return replace(parts[0], frame=pl.concat(frames, how="diagonal"), source=_Files(part.source for part in parts))


class _Files(list[object]):
    def __str__(self) -> str:
        return f"{self[0]} (and {len(self) - 1} more)"


def _shaped(file: Origin, expected: Expected, reading: Reading, notes: Notes, options: Mapping[str, Any]) -> Cells:
    if reading.lines and not isinstance(file, InMemory):
        cells = _read_lines(file, reading, options.get("start", False))
    else:
        if reading.shape != "rows":
            expected, options = expected if reading.shape == "lists" else (), {"start": options.get("start", False)}
        frame = read_table(file, expected, encoding=reading.encoding, notes=notes, **options)
        cells = Cells(frame, file, reading.decimal)
    if reading.shape == "pairs":
        return _from_pairs(cells)
    return _from_lists(cells, reading, notes) if reading.lines or reading.shape == "lists" else cells


def _read_lines(file: Source, reading: Reading, start: bool) -> Cells:
    """A row for each student. Without ids they are numbered, after a mark that tells this file's from another's."""
    data, size = read_start(file) if start else read_bytes(file), len(reading.lines)
    lines = filled_lines(decode(data, reading.encoding))
    if (extra := len(lines) % size) and not start:
        raise UserError(f"{file}, line {lines[-extra][0]}: the last student has {extra} lines, not {size}.")
    lines = lines[: len(lines) - extra]
    texts = {name: [line for _, line in lines[at::size]] for at, name in enumerate(reading.lines) if name}
    mark = xxhash.xxh32_hexdigest("\n".join(line for _, line in lines[: 20 * size]).encode())[:6]
    numbered = [f"{mark}-{number}" for number in range(1, len(lines) // size + 1)]
    texts["student"] = list(map(_student_in, texts["student"])) if "student" in texts else numbered
    columns = [pl.Series(name, texts[name], pl.String) for name in line_names(reading.lines)]
    return Cells(pl.DataFrame([*columns, pl.Series(LINE, [at for at, _ in lines[::size]], pl.UInt32)]), file)


def _student_in(line: str) -> str:
    opening = OPENING.fullmatch(line)
    return (opening and (opening[1] or opening[2])) or line.rsplit(",", 1)[0]


def _from_lists(cells: Cells, reading: Reading, notes: Notes) -> Cells:
    """A row for each place in the lists that the cells hold."""
    student = cells.find(reading.headers.get("student") or "student")
    lists = {
        column.name: column if column.dtype == pl.List else column.str.strip_chars("[], ").str.split(",")
        for column in cells.frame
        if column.name != student
        and (column.dtype == pl.List or (column.dtype == pl.String and column.str.contains(",", literal=True).any()))
    }
    if not lists:
        return cells
    length = pl.select(pl.max_horizontal(items.list.len() for items in lists.values())).to_series()
    for name, items in lists.items():
        blank = among(cells.frame[name], ("", "NA")) if cells.frame[name].dtype == pl.String else items.is_null()
        cells.refuse(name, (items.list.len() != length) & ~blank, "lists fewer answers than the rest of its row")
        nothing = pl.lit(None, items.dtype.inner).repeat_by(length)  # type: ignore[attr-defined]
        lists[name] = pl.select(pl.when(blank).then(nothing).otherwise(items).alias(name)).to_series()
    long = filtered(replace(cells, frame=cells.frame.with_columns(**lists).explode(list(lists))), reading, notes)
    return _without_continuations(long, reading, notes)


def _without_continuations(cells: Cells, reading: Reading, notes: Notes) -> Cells:
    subjects = cells.find(reading.headers.get("subjects") or "subjects")
    if not (reading.same_answer and subjects and cells.has(reading.same_answer)):
        return cells
    later = among(cells.column(reading.same_answer), ["1"])
    notes.add("Rows that only add a subject to the answer before, merged", cells.lines(later))
    groups = pl.DataFrame({"answer": (~later).cum_sum(), "subject": as_text(cells.frame[subjects])})
    merged = groups.filter(pl.col("answer") > 0).group_by("answer", maintain_order=True).agg("subject")["subject"]
    return replace(cells, frame=cells.frame.filter(~later).with_columns(merged.alias(subjects)))


def _from_pairs(sheet: Cells) -> Cells:
    """A row for each question that a sitting was given. Anonymous sittings are numbered."""
    pairs = scored_pairs(sheet.frame.columns)
    if not pairs:
        return sheet
    others = _without(sheet.frame, {*pairs, *pairs.values()}).with_columns(student=pl.int_range(1, pl.len() + 1))
    parts, repeats = [], Counter[str]()
    for header, worth in pairs.items():
        first, _, number = worth.rpartition(".")
        # pandas names the second column headed `1` as `1.1`.
        renamed = isinstance(sheet.source, InMemory) and repeats[first] and number == str(repeats[first])
        most = first if renamed else worth
        repeats[most] += 1
        question, text = re.split(r":\s*", header, maxsplit=1)
        values = (pl.lit(question), pl.lit(text), pl.lit(as_text(sheet.frame[worth])), pl.lit(points_in(most)))
        parts.append(others.with_columns(map(pl.Expr.alias, values, PAIR_COLUMNS.values())))
    long = pl.concat(parts).drop_nulls(PAIR_COLUMNS["correct"]).sort(LINE, maintain_order=True)
    return replace(sheet, frame=long, headers={PAIR_COLUMNS["correct"]: PAIR_COLUMNS["question"]})


def _without(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    return pl.DataFrame([column for column in frame if column.name not in names])
