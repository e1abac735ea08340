"""Pointing out what is kept as it was given, but may be a slip."""

import numpy as np
import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.data.coding import subjects_in
from pipeline.data.subjects import Tree
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE


def note_doubts(answers: pl.DataFrame, catalog: Catalog, tree: Tree, notes: Notes) -> None:
    if tree.lines and "tags" in catalog.ids:
        _note_unlisted(answers, catalog.ids["tags"].to_list(), tree, notes)
    _note_lookalikes(answers, catalog, notes)
    if "option" in answers and "key" in answers:
        _note_omission_codes(answers, catalog.ids["option"], notes)


def plain_ids(ids: pl.Series) -> pl.Series:
    """The form in which ids that differ only in case, spaces or a final full stop are equal."""
    return (
        ids.str.normalize("NFKC")
        .str.replace_all("[\u2018\u2019]", "'")
        .str.to_lowercase()
        .str.replace_all(r"[^\S\x1f]|\.$", "")
    )


def _note_unlisted(answers: pl.DataFrame, lists: list[str], tree: Tree, notes: Notes) -> None:
    unlisted = pl.Series([not subjects_in([label]) <= tree.lines.keys() for label in lists], dtype=pl.Boolean)
    if unlisted.any():
        lines = answers[LINE].filter(unlisted.gather(answers["tags"]))
        notes.add("Answers with a subject that is not in subjects, which is taken as a root", lines)


def _note_lookalikes(answers: pl.DataFrame, catalog: Catalog, notes: Notes) -> None:
    """`Ana` and `ana` may be a slip or two ids, so the rarer spellings are pointed out, and never merged."""
    for name in sorted(catalog.ids.keys() & set(answers.columns)):
        plain = plain_ids(catalog.ids[name])
        if plain.n_unique() < len(plain):
            uses = np.bincount(answers[name].drop_nulls().to_numpy(), minlength=len(plain))
            place = pl.col("uses").rank("ordinal", descending=True).over("plain")
            rarer = pl.DataFrame({"plain": plain, "uses": uses}).select(place > 1).to_series()
            what = f"Answers whose {'subject list' if name == 'tags' else name} differs from another only in case"
            notes.add(f"{what}, spaces or a full stop, kept apart", answers[LINE].filter(rarer.gather(answers[name])))


def _note_omission_codes(answers: pl.DataFrame, options: pl.Series, notes: Notes) -> None:
    """Among options numbered 1 to 5, an 8 that is never correct is likely to be a code."""
    numbers = options.cast(pl.Int64, strict=False)
    apart = numbers.is_not_null() & ~(numbers - 1).is_in(numbers.implode()) & ~(numbers + 1).is_in(numbers.implode())
    keys = answers["key"].unique().to_list() if apart.any() else []
    for code in (code for code in apart.arg_true() if code not in keys):
        what = f"Answers with option {options[code]}, which is never correct (if it means no answer, set `no_answer`)"
        notes.add(what, answers[LINE].filter(answers["option"] == code))
