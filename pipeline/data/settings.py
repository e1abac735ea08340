"""The `data:` block of stages.yaml."""

import codecs
import re
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from pipeline.config.params import Settings
from pipeline.data.roles import CANONICAL, USUAL_NAMES, Role
from pipeline.errors import nearest
from pipeline.tables.time_formats import NAMED


def _known_format(format: str) -> str:
    if format not in NAMED and "%" not in format:
        raise ValueError(f"'{format}' is neither a named format nor a strptime pattern. {nearest(format, NAMED)}")
    return format


TimeFormat = Annotated[str, AfterValidator(_known_format)]
Codes = Annotated[
    list[str],
    BeforeValidator(
        lambda codes: codes if isinstance(codes, list | tuple) else [codes],
        json_schema_input_type=list[str | float] | str | float,
    ),
]
_RESERVED = {*CANONICAL, *USUAL_NAMES, "role", "draw", "subject", "row", "wanted", "*"}
_RESERVED |= {"_at", "_copy", "_date", "_expected", "_held", "_place", "_set", "_source"}


def is_free_name(name: str) -> bool:
    """Whether a header can name a column of the log. polars takes `^...$` for a pattern."""
    return name not in _RESERVED and not re.fullmatch(r"\^.*\$|__.*", name)


class Reading(Settings):
    """What the tables' columns and cells mean."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[Role, str | Annotated[list[str], Field(min_length=2)] | None] = Field(default_factory=dict)
    """The header of each role. One left out is found by its usual names, and `null` ignores it.
    A list makes one id of several columns, and `order: file` takes the order of the rows."""
    keys: list[str] = Field(default_factory=list)
    """Headers of other columns of ids, from any table, to use as encoding keys."""
    features: list[str] = Field(default_factory=list)
    """Headers of other columns of numbers, from any table, to give to the models. Rows to predict must have them."""
    signals: list[str] = Field(default_factory=list)
    """Headers of numbers that are known only after the answer, such as its response time or the hints used. They are
    hidden wherever the result is, and rows to predict need not have them. `credit` is the partial credit."""
    known_before: list[str] = Field(default_factory=list)
    """Keys and features to accept even though they seem to give away their row's result."""
    wide: list[str] = Field(default_factory=list)
    """For a sheet with a row per student: the headers that are questions. `Q1 .. Q40` stands for a run of them."""
    shape: Literal["rows", "lists", "pairs"] = "rows"
    """`lists` has a row per student, with cells that list the answers. `pairs` has a row per sitting, with two columns
    for each question: `id: text`, and its points under their maximum."""
    lines: list[str | None] = Field(default_factory=list)
    """For a file with no header and several lines a student: what each line lists, or `null` to skip it."""
    same_answer: str | None = None
    """Under `lists`: the header that is 1 where a place only adds a subject to the answer before it."""
    where: dict[str, Codes] = Field(default_factory=dict)
    """Keep only the rows that hold one of these values under each of these headers."""
    first_attempts: bool = False
    """Keep only each student's first answer to each question."""
    results: dict[str, float | None] = Field(default_factory=dict)
    """The score of other words in the column of results, such as `{hint: 0}`. `null` drops the row."""
    no_answer: Codes = Field(default_factory=list)
    """Codes for a result or option that mean no answer, such as `[9, -1]`. `""` is a blank."""
    no_answer_as: Literal["drop", "wrong"] = "drop"
    """Whether those answers are dropped, or scored wrong with no option."""
    q_matrix: list[str] = Field(default_factory=list)
    """Headers in `questions` that are subjects, with a 1 for each question that has them."""
    subject_separator: str | None = Field(None, min_length=1)
    """What separates several subjects in a cell, or `none`. By default the whole column decides."""
    pass_mark: float | None = None
    """The lowest score that counts as correct. Without it scores must be from 0 to 1, and only 1 is correct.
    Where questions have maximum scores, a mark below 1 is a share of those."""
    time_format: TimeFormat | None = None
    """`day_first`, `month_first`, `calendar`, `elapsed`, `elapsed_ms`, `excel` or a strptime pattern."""
    birth_format: TimeFormat | None = None
    """The same for dates of birth."""
    timezone: str = "UTC"
    """The zone of times that state none, such as `Europe/London`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the cells cannot tell."""
    encoding: str | None = None
    """The encoding of text that is not UTF-8 or UTF-16, such as `cp1251`. The default is Windows-1252."""

    @property
    def declared(self) -> list[str]:
        """The columns that the log has beyond its own."""
        return [*self.keys, *self.features, *self.signals]

    @property
    def headers(self) -> dict[str, str | None]:
        """`columns`, where a role of several columns has the header of the one that is made from them."""
        return {role: " + ".join(given) if isinstance(given, list) else given for role, given in self.columns.items()}

    @property
    def joined(self) -> dict[str, list[str]]:
        """The parts of each such column."""
        return {" + ".join(parts): parts for parts in self.columns.values() if isinstance(parts, list)}

    @field_validator("lines")
    @classmethod
    def _has_questions(cls, lines: list[str | None]) -> list[str | None]:
        if lines and not {"question", "correct"} <= set(lines):
            raise ValueError("one line must be named question, and one correct")
        return lines

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            return zone if zone == "UTC" else ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{zone}' is not a time zone such as Europe/London") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"'{encoding}' is not an encoding such as cp1251") from None

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        declared = self.declared
        for name in declared:
            if not is_free_name(name):
                raise ValueError(f"'{name}' is a reserved name. Map it under `columns`, or rename it in the file")
            if declared.count(name) > 1:
                raise ValueError(f"'{name}' is declared twice in `keys`, `features` and `signals`")
        return self


class DataSettings(Reading):
    """Where the answers are, and how to read them. Paths are relative to the YAML file."""

    answers: str | Annotated[list[str], Field(min_length=1)] | None = None
    """A table of answers; a list, folder or glob of them; or the Eedi folder or zip.
    Leave it out when `needs` names a `simulate` stage."""
    test: str | None = None
    """Rows to predict. Nothing is fitted on them."""
    questions: str | None = None
    """A table of each question's subjects or correct option."""
    students: str | None = None
    """A table of each student's class or attributes."""
    subjects: str | None = None
    """A table of each subject's name and parent."""
    details: str | None = None
    """A table of each answer's time, quiz and so on, joined on the answer id."""
    vectors: str | None = None
    """A table of question ids and your own numbers for each, such as embeddings of their text."""
    half: Literal["1_2", "3_4"] | None = None
    """Which half of the Eedi data to read. The default is 1_2 if it is there."""
    official_test: Literal["private", "public"] | None = "private"
    """Which of the Eedi download's test sets to predict when `test` is not given."""

    @field_validator("half", mode="before")
    @classmethod
    def _unquoted_half(cls, half: object) -> object:
        """YAML reads a bare 1_2 as the number 12."""
        return {12: "1_2", 34: "3_4"}.get(half, half) if isinstance(half, int) else half
