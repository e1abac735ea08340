"""The one error that users are meant to see, and helpers that word it."""

import re
import warnings
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROL = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class UserError(Exception):
    """A problem in the user's config, data or feature file. The command line prints it with no traceback."""

    def __str__(self) -> str:
        return printable(super().__str__())


def printable(text: str) -> str:
    """`text` with each control character, other than a tab or a line break, spelled out. A terminal would obey it."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to `name`, or lists the choices when none is close."""
    choices = sorted(valid)
    if close := get_close_matches(name, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}."


class DataWarning(UserWarning):
    """What the command line prints as a note: something in the data was dropped, repaired or not recognised."""


def warn_of(notes: Iterable[str]) -> None:
    """Pass notes to whoever called the Python API."""
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)
