"""Cells that hold a list of subjects: `[3, 71]`, `3;71`, `3|71`, `3, 71` or `3_71`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

from pipeline.tables.cells import MISSING, as_text

UNSPLIT = "none"
_CLEAR = ("~~", "|", ";", "\n")
# Joins the items of a typed list, which are then never split further.
_ITEM = "\x1e"


def list_text(cells: pl.Series) -> pl.Series:
    """A column of lists, typed or not, as text for `split_list`."""
    if isinstance(cells.dtype, pl.List):
        return cells.cast(pl.List(pl.String)).list.join(_ITEM) + _ITEM
    return as_text(cells)


def find_separator(cells: Iterable[str | None]) -> str | None:
    """What separates subjects in a column, going by all its distinct cells. None if that is left to each cell."""
    texts = {
        text for cell in cells if (text := (cell or "").strip()) and _ITEM not in (cell or "") and _listed(text) is None
    }
    clear = [mark for mark in _CLEAR if any(mark in text for text in texts)]
    if clear:
        numbers = all(re.fullmatch(r"[\d\s,;|~]+", text) for text in texts)
        marks = {mark for mark in (*clear, ",") if any(mark in text for text in texts)}
        return None if numbers and len(marks) > 1 else clear[0]
    if found := next((mark for mark in ",_ " if _separates(mark, texts)), None):
        return found
    return UNSPLIT if any("," in text for text in texts) else None


def _separates(mark: str, texts: set[str]) -> bool:
    """A comma, underscore or space may be part of a name. It separates if the pieces are subjects elsewhere too."""
    lists = [[part.strip() for part in text.split(mark) if part.strip()] for text in texts if mark in text]
    uses = Counter(part for parts in lists for part in set(parts))
    if not uses or (mark == "," and all(re.fullmatch(r"\d+,0", text) for text in texts)):
        return False
    if all(re.fullmatch(r"\d+(\.0)?", part) for part in uses):
        return mark != "_" or any(part in texts for part in uses)
    if mark != ",":
        return mark == "_" and sum(part in texts for part in uses) > 0.6 * len(uses)
    recurring = sum(part in texts or count > 1 for part, count in uses.items())
    return 2 * recurring >= len(uses) or not any(", " in text for text in texts)


def split_list(cell: str | None, separator: str | None = None) -> list[str]:
    """The subjects in one cell. With no `separator`, commas separate them only where nothing else does."""
    text = unicodedata.normalize("NFC", cell or "").strip(" \t\r\n\xa0")
    parts = _listed(text, words=separator is None)
    if parts is None:
        parts = _split_alone(text) if separator is None else [text] if separator == UNSPLIT else text.split(separator)
    return sorted(set(filter(None, map(_tidy_subject, parts))))


def _listed(text: str, words: bool = True) -> list[str] | None:
    """The items of a cell that is written as a list, with brackets or quotation marks.

    Brackets around bare words may be part of a name, so they make a list only if `words` is true.
    """
    if _ITEM in text:
        return text.split(_ITEM)
    bracketed = text[:1] + text[-1:] in ("[]", "{}")
    text = text[1:-1].strip() if bracketed else text
    if re.fullmatch(r"""["'].*["'][\s,;]*""", text):
        return [part for _, part in re.findall(r"""(["'])(.*?)\1\s*(?:[,;]\s*|$)""", text)]
    return _split_alone(text) if bracketed and re.fullmatch(r"[^]]*" if words else r"[\d\s.,;|]*", text) else None


def _split_alone(text: str) -> list[str]:
    if re.fullmatch(r"[\d\s]+", text):
        return text.split()
    return re.split(r"[;|\n]|~~" if any(mark in text for mark in _CLEAR) else ",", text)


@lru_cache(maxsize=1 << 16)
def _tidy_subject(part: str) -> str:
    return "" if re.match(MISSING, part.strip()) else re.sub(r"^(\d+)[.,]0$", r"\1", part.strip())
