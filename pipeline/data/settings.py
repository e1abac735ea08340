"""The `data:` block of stages.yaml."""

import codecs
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from pipeline.config.params import Settings
from pipeline.data.roles import CANONICAL, USUAL_NAMES, Role
from pipeline.errors import nearest
from pipeline.tables.time_formats import NAMED


def _known_format(format: str) -> str:
    if format not in NAMED and "%" not in format:
        raise ValueError(f"'{format}' is neither a named format nor a strptime pattern. {nearest(format, NAMED)}")
    return format


TimeFormat = Annotated[str, AfterValidator(_known_format)]


class Reading(Settings):
    """What the tables' columns and cells mean."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[Role, str | None] = Field(default_factory=dict)
    """The header of each role. One left out is found by its usual names, and `null` ignores it.
    `order: file` takes the order of the rows."""
    keys: list[str] = Field(default_factory=list)
    """Headers of other columns of ids, from any table, to use as encoding keys."""
    features: list[str] = Field(default_factory=list)
    """Headers of other columns of numbers, from any table, to give to the models. Rows to predict must have them."""
    signals: list[str] = Field(default_factory=list)
    """Headers of numbers that are known only after the answer, such as its response time or the hints used. They are
    hidden wherever the result is, and rows to predict need not have them."""
    wide: list[str] = Field(default_factory=list)
    """For a sheet with a row per student: the headers that are questions."""
    pass_mark: float | None = None
    """The lowest score that counts as correct. Without it scores must be from 0 to 1, and only 1 is correct."""
    time_format: TimeFormat | None = None
    """`day_first`, `month_first`, `calendar`, `elapsed`, `excel` or a strptime pattern, if the cells cannot tell."""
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
            if name in CANONICAL or name in USUAL_NAMES or name in ("role", "draw", "subject", "row", "wanted"):
                raise ValueError(f"'{name}' is a built-in column. Map it under `columns`, or rename it in the file")
            if declared.count(name) > 1:
                raise ValueError(f"'{name}' is declared twice in `keys`, `features` and `signals`")
        return self


class DataSettings(Reading):
    """Where the answers are, and how to read them. Paths are relative to the YAML file."""

    answers: str | None = None
    """A table of answers, or the Eedi folder or zip. Leave it out when `needs` names a `simulate` stage."""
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
