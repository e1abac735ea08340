"""What to tell the user about rows to predict, or history, that were not all used or recognised."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.data.coding import subjects_in
from pipeline.data.doubts import plain_ids
from pipeline.data.new_rows import Parsed
from pipeline.data.roles import USUAL_NAMES
from pipeline.tables.headers import find_column

_ROLE_NAMES = [name for names in USUAL_NAMES.values() for name in names]
_SHOWN = 12


@dataclass(frozen=True)
class RowNotes:
    """`known` is the training log's catalog."""

    known: Catalog
    _spellings: dict[str, dict[str, str]] = field(default_factory=dict)

    def on(self, parsed: Parsed, rows: pl.DataFrame, catalog: Catalog) -> Iterator[tuple[str, bool]]:
        """Each sentence, and whether it may point to a mistake."""
        if unused := parsed.unused:
            listed = ", ".join(unused[:_SHOWN]) + ", ..." * (len(unused) > _SHOWN)
            yield f"Columns that the model does not use: {listed}.", find_column(unused, _ROLE_NAMES) is not None
        yield from ((f"{sentence}.", True) for sentence in parsed.notes.sentences())
        for name in ("student", "question", "tags"):
            if name in rows and catalog.size(name) > self.known.size(name):
                codes = rows[name].filter(rows[name] >= self.known.size(name))
                yield from self._unfamiliar(name, catalog.ids[name].gather(codes))

    def _unfamiliar(self, name: str, ids: pl.Series) -> Iterator[tuple[str, bool]]:
        """A misspelt id is scored as a new one, so one that looks like a known id is pointed out."""
        count, new = len(ids), ids.unique(maintain_order=True)
        if name == "tags":
            name, known = "subject", set(self.known.ids["subject"])
            count = int(ids.is_in([label for label in new if subjects_in([label]) - known]).sum())
            new = pl.Series(sorted(subjects_in(new) - known), dtype=pl.String)
        if count:
            alike = zip(new, map(self._spelled(name).get, plain_ids(new)), strict=True)
            slips = [f" {each!r} is not {other!r}." for each, other in alike if other]
            yield f"Rows whose {name} is not in the training log: {count:,}.{''.join(slips[:3])}", bool(slips)

    def _spelled(self, name: str) -> dict[str, str]:
        """The known ids by their plain forms."""
        if name not in self._spellings:
            self._spellings[name] = dict(zip(plain_ids(self.known.ids[name]), self.known.ids[name], strict=True))
        return self._spellings[name]
