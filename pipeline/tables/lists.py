"""Cells that hold a list of subjects: `[3, 71]`, `3;71`, `3|71` or `3, 71`."""

import re
import unicodedata
from functools import lru_cache

import polars as pl

from pipeline.tables.cells import MISSING, as_text


def list_text(cells: pl.Series) -> pl.Series:
    """A column of lists, typed or not, as text for `split_list`."""
    if isinstance(cells.dtype, pl.List):
        return cells.cast(pl.List(pl.String)).list.join(";") + ";"
    return as_text(cells)


def split_list(cell: str | None) -> list[str]:
    """The subjects in one cell. Commas separate them only where nothing else does."""
    text = unicodedata.normalize("NFC", cell or "").strip()
    if text[:1] + text[-1:] in ("[]", "{}"):
        text = text[1:-1].strip()
    if re.fullmatch(r"""["'].*["'][\s,;]*""", text):
        parts = [part for _, part in re.findall(r"""(["'])(.*?)\1\s*(?:[,;]\s*|$)""", text)]
    elif re.fullmatch(r"[\d\s]+", text):
        parts = text.split()
    else:
        parts = re.split(r"[;|\n]|~~" if re.search(r"[;|\n]|~~", text) else ",", text)
    return sorted(set(filter(None, map(_tidy_subject, parts))))


@lru_cache(maxsize=1 << 16)
def _tidy_subject(part: str) -> str:
    return "" if re.match(MISSING, part.strip()) else re.sub(r"^(\d+)\.0$", r"\1", part.strip())
