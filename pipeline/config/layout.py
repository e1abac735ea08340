"""The top level of stages.yaml, and the keys that every stage has."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pipeline.config.document import Document
from pipeline.config.params import Settings, as_list
from pipeline.config.ranges import Range
from pipeline.config.validation import validate

VERSION = 1
BLOCKS = ("data", "split")
"""Top-level blocks that are stages of the same name and kind."""


class Layout(Settings):
    """A chalkboost project."""

    version: Literal[1]
    """The version of this file's format."""
    protocol: Literal["completion", "forecast"] = "completion"
    """Which answers a prediction may use: any of the student's others, or only earlier ones. Required with `data`."""
    demographics: bool = True
    """Whether students' attributes, such as age and gender, may be used."""
    threads: int | None = Field(None, ge=1, le=4096)
    """Threads for all libraries and workers together. The default is every CPU that the process may use."""
    keep_models: int = Field(5, ge=1)
    """How many of the latest models are kept in outputs/models/, to load or roll back to."""
    data: dict[str, Any] | None = None
    """Where the answers are, and what their columns mean."""
    split: dict[str, Any] | None = None
    """How labelled rows are divided into train, tune and holdout."""
    stages: dict[str, dict[str, Any] | None] | None = None
    """The stages to run, by name."""
    sweep: dict[str, Range] | None = None
    """The range of each setting that `sweep` should tune, by its dotted path."""


class Entry(Settings):
    """What every stage takes, beside the settings of its kind."""

    kind: str | None = None
    """What the stage does. The default is the stage's name."""
    needs: Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=list[str] | str | None)] = ()
    """The stages whose output this one reads."""
    enabled: bool = True
    """Set to false to leave the stage out."""


def read_layout(document: Document) -> Layout:
    data = document.data
    if "version" not in data:
        validate(Layout, {**data, "version": VERSION}, document, ())
        raise document.error(f"Add the line `version: {VERSION}` at the top of the file.")
    if isinstance(data["version"], int) and data["version"] > VERSION:
        raise document.error(f"This chalkboost reads version {VERSION} files. Upgrade it to read this one.", "version")
    layout = validate(Layout, data, document, ())
    if "protocol" not in data and any(block in data for block in BLOCKS):
        raise document.error(
            "Add `protocol: completion` (a student's later answers may be used) "
            "or `protocol: forecast` (only earlier ones may)."
        )
    return layout
