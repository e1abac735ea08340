"""What a saved model remembers of how its log was read: `reader.json`."""

from collections.abc import Mapping, Sequence
from typing import Self

import polars as pl
from pydantic import Field

from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.data.coding import vocabulary_of
from pipeline.data.layout import ColumnMap
from pipeline.data.parsing import Parser
from pipeline.data.roles import LOCAL_NAMES, USUAL_NAMES
from pipeline.data.settings import Reading
from pipeline.tables.cells import WHOLE
from pipeline.tables.headers import matcher, simplify


class ReadingRecord(Settings):
    """How the log was read.

    Attributes:
        headers: The choices of header for each role, the log's own first.
        required: The roles that rows to predict must have.
        seen: Every header that the answers had, used or not.
        latest: The log's last time or, without times, its last order. Version 1 lacks it.
    """

    version: int = Field(1, le=2)
    reading: Reading
    headers: dict[str, list[str]]
    required: list[str]
    formats: dict[str, str]
    whole: dict[str, bool]
    dtypes: dict[str, str]
    stored: list[str]
    next_order: int | None
    seen: list[str] = Field(default_factory=list)
    latest: dict[str, float] = Field(default_factory=dict)

    @classmethod
    def of(
        cls, log: pl.DataFrame, catalog: Catalog, layout: ColumnMap, parser: Parser, stored: Mapping[str, pl.DataFrame]
    ) -> Self:
        """The record of a log that `parser` has just read."""
        own, in_answers = layout.tables["answers"], matcher(layout.headers)
        headers = {role: [role] for role in ("correct", "answer_id") if not in_answers(role)}
        for table in reversed([table for table in layout.tables if table not in ("subjects", "vectors")]):
            roles = layout.tables[table]
            headers |= {role: [header, *[role] * (not in_answers(role))] for role, header in roles.items()}
        known = {name for frame in stored.values() for name in frame.columns}
        before = [*layout.keys, *layout.features]
        joined = ["answer_id"] if set(before) & set(layout.tables.get("details", ())) else []
        whole = {name: rule for name, ids in catalog.ids.items() if (rule := _whole_rule(ids)) is not None}
        return cls(
            version=2,
            reading=parser.reading,
            headers=headers,
            required=["student", "question", *joined, *(name for name in before if name in own and name not in known)],
            formats=dict(sorted(parser.formats.items())),
            whole={role: whole[vocabulary_of(role)] for role in headers if vocabulary_of(role) in whole},
            dtypes={name: str(dtype) for name, dtype in log.schema.items() if name != "step"},
            stored=sorted(stored),
            next_order=log.height if layout.file_order else None,
            seen=list(layout.headers),
            latest=latest_in(log.lazy()),
        )

    @property
    def moment(self) -> list[str]:
        """The columns by which an answer that is given again is recognised. A place in a file is not one."""
        return [name for name in ("time", *["order"] * (self.next_order is None)) if name in self.dtypes]

    def choices(self, role: str) -> list[str]:
        """The headers that may play `role`: the log's own, then any usual one that meant nothing else in the log."""
        usual = () if role == "answer_id" else USUAL_NAMES.get(role, ())
        usual += LOCAL_NAMES.get(("wide", role), ()) if self.reading.wide else ()
        seen = set(map(simplify, self.seen))
        return list(dict.fromkeys([*self.headers[role], *(name for name in usual if simplify(name) not in seen)]))

    def match(self, names: Sequence[str]) -> dict[str, str]:
        """The header among `names` of each role that has one. A header plays one role at most."""
        find, roles = matcher(names), {}
        for role, choices in self.headers.items():
            if header := find(choices):
                roles[role] = header
        if len(roles) < len(names):
            for role in [role for role in self.headers if role not in roles]:
                if header := matcher([name for name in names if name not in roles.values()])(self.choices(role)):
                    roles[role] = header
        return roles


def latest_in(log: pl.LazyFrame) -> dict[str, float]:
    names = [name for name in ("time", "order") if name in log.collect_schema()]
    found = log.select(pl.col(names).max()).collect().to_dicts()
    return dict([(name, last) for row in found for name, last in row.items() if last is not None][:1])


def _whole_rule(ids: pl.Series) -> bool | None:
    """Whether a new `12.0` is `12`: always among whole numbers, and never among ids that have kept such a point."""
    whole = ids.filter(ids.str.contains(WHOLE))
    return False if whole.str.contains(r"[.,\s]").any() else True if 2 * len(whole) >= len(ids) else None
