"""The record of everything that reading dropped, merged or could not match."""

from typing import TypedDict

import polars as pl

from pipeline.tables.cells import describe_lines

LINES_KEPT = 1000


class Note(TypedDict):
    what: str
    count: int
    lines: list[int]


class Notes(list[Note]):
    def add(self, what: str, lines: pl.Series) -> None:
        """Record that `what` happened on `lines`, if there are any."""
        if len(lines):
            self.append(Note(what=what, count=len(lines), lines=lines.bottom_k(LINES_KEPT).unique().sort().to_list()))

    def sentences(self) -> list[str]:
        return [f"{n['what']}: {n['count']:,} ({describe_lines(n['lines'][:5], len(n['lines']))})" for n in self]
