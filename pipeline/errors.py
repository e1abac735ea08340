"""The one error that users are meant to see, and helpers that word it."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A problem in the user's config, data or feature file. The command line prints it with no traceback."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name closest to `name`, or lists the choices when none is close."""
    choices = sorted(valid)
    if close := get_close_matches(name, choices, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else ''}."
