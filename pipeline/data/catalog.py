"""What the integer codes of an answer log stand for."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from pipeline.compiled import Array


@dataclass(frozen=True)
class Catalog:
    """Everything about a log that is not an answer. It holds no labels.

    Attributes:
        ids: For each coded column (`student`, `question`, `option`, `subject`, `quiz`, ...), the user's id of each
            code, as text. Codes follow the ids' natural order; ids first met at scoring time come after the rest.
        tag_starts: The subject list with code `t` is `tag_subjects[tag_starts[t]:tag_starts[t + 1]]`.
        tag_subjects: Subject codes, Int32.
        question_tags: The code of each question's usual subject list, or -1.
        parents: Each subject's parent code, or -1 for a root.
        subject_names: Each subject's name, or its id where it has none.
        calendar: Whether `time` is seconds since 1970 in UTC, rather than elapsed seconds.
        timezone: Where the students are, for local hours and days.
        signals: The columns that are known only after the answer, such as its response time.
        keys: The columns of ids that the user declared.
        question_text: Each question's wording, null where unknown, or None if the data has none.
        question_vectors: The user's own Float32 row for each question, NaN where unknown, or None.
    """

    ids: Mapping[str, pl.Series]
    tag_starts: Array
    tag_subjects: Array
    question_tags: Array
    parents: Array
    subject_names: pl.Series
    calendar: bool
    timezone: str = "UTC"
    signals: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    question_text: pl.Series | None = None
    question_vectors: Array | None = None

    def size(self, column: str) -> int:
        """How many codes `column` has: 0 if the log lacks it."""
        return len(self.ids[column]) if column in self.ids else 0
