"""The columns that a table has once it is reshaped to a row per answer. Planning uses this, so it loads no polars."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from pipeline.data.settings import Reading
from pipeline.tables.archives import Source
from pipeline.tables.frames import InMemory, Origin
from pipeline.tables.headers import Expected, Header, head_text, matcher, read_header

# What a sheet of scored pairs gains, by role.
PAIR_COLUMNS = {"question": "question", "text": "question_text", "correct": "points", "out_of": "max_points"}
# The first of a student's lines: a number, or an id and a number. Under pandas 2, pyKT writes the id as `(7,)`.
OPENING = re.compile(r"(?:\('?([^,']+)'?,\),|([^,]+),)?\s*\d+")


def shaped_header(source: Origin, expected: Expected, reading: Reading) -> Header:
    """The header of a table of answers, under its `shape`."""
    if reading.lines and not isinstance(source, InMemory):
        names = line_names(reading.lines)
        records = line_records(head_text(source, reading.encoding), len(reading.lines))
        places = [at for at, name in enumerate(reading.lines) if name and name != "student"]
        sample = [[str(n), *(each[at] for at in places)] for n, each in enumerate(records)]
        return _with_lists(Header(names, sample, "text"))
    if reading.shape == "pairs":
        header = read_header(source, (), reading.encoding)
        return replace(header, names=[*header.names, *PAIR_COLUMNS.values(), "student"])
    header = read_header(source, expected, reading.encoding)
    return _with_lists(header) if reading.shape == "lists" else header


def with_joined(header: Header, reading: Reading) -> Header:
    """The header with a column for each role that is made of several."""
    find = matcher(header.names)
    made = [name for name, parts in reading.joined.items() if all(map(find, parts))]
    return replace(header, names=[*header.names, *made]) if made else header


def line_names(lines: Sequence[str | None]) -> list[str]:
    return ["student", *(name for name in lines if name and name != "student")]


def line_records(text: str, size: int) -> list[list[str]]:
    """The `size` lines of each student who has them all."""
    lines = [line for _, line in filled_lines(text)]
    return [lines[at : at + size] for at in range(0, len(lines) - size + 1, size)]


def filled_lines(text: str) -> list[tuple[int, str]]:
    """The numbered lines that are not blank, less the commas that spreadsheets pad them with."""
    lines = enumerate((line.strip().rstrip(",") for line in re.split(r"\r\n?|\n", text)), 1)
    return [(at, line) for at, line in lines if line]


def starts_with_count(source: Source, encoding: str | None) -> bool:
    """Whether a file opens as one with several lines a student does."""
    lines = filled_lines(head_text(source, encoding))
    return bool(lines and OPENING.fullmatch(lines[0][1]))


def scored_pairs(names: Sequence[str]) -> dict[str, str]:
    """Each header like `1042: What is...`, and the next one, which is the points that the question is worth."""
    pairs = pairwise(names)
    return {name: worth for name, worth in pairs if re.match(r"\d+:", name) and points_in(worth) is not None}


def points_in(header: str) -> float | None:
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?)(?: \(\d+\)|\.\d+)?", header)
    return float(match[1].replace(",", ".")) if match else None


def _with_lists(header: Header) -> Header:
    rows = (zip_longest(*(cell.split(",") for cell in row), fillvalue="") for row in header.sample[:20])
    return replace(header, sample=[list(answer) for answers in rows for answer in answers if "-1" not in answer[2:]])
