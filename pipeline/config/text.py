"""Turning the bytes of a user's file into text."""

import codecs
import json


def decode(data: bytes, encoding: str | None = None, *, whole: bool = True) -> str:
    """As Unicode if it is that, or else in `encoding`. The start of a file is not `whole`, and may end mid-letter."""
    try:
        return codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data, whole)
    except UnicodeDecodeError:
        return data.decode(encoding or "cp1252", "replace")
