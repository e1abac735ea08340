"""Between a bank and its table, which has a row for each question."""

import numpy as np
import polars as pl

from pipeline.adaptive.bank import Bank
from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.latent.subjects import question_weights

PARAMETERS = ["discrimination", "difficulty", "guess"]
ERRORS = [f"{name}_error" for name in PARAMETERS]
_NAMES = pl.List(pl.String)


def bank_table(bank: Bank) -> pl.DataFrame:
    """`subjects` is a list of names."""
    pairs = pl.DataFrame({"place": bank.members[0], "subjects": bank.subjects[bank.members[1]]})
    listed = dict(pairs.group_by("place").agg("subjects").iter_rows())
    return pl.DataFrame({
        "question": bank.questions,
        "answers": bank.answers,
        "p_correct": bank.p_correct,
        "difficulty": bank.difficulty,
        "discrimination": bank.discrimination,
        "flag": pl.Series(bank.flags).replace("", None),
        "guess": bank.guess,
        **dict(zip(ERRORS, bank.errors.T, strict=True)),
        "subjects": pl.Series([listed.get(place, []) for place in range(len(bank))], dtype=_NAMES),
    }).fill_nan(None)  # fmt: skip


def as_bank(table: pl.DataFrame, topics: Array | None = None) -> Bank:
    """The reverse of `bank_table`. Questions past the end of `topics` have none."""
    topics = np.zeros((0, 0)) if topics is None else topics
    pairs = table.select(pl.col("subjects").list.unique(maintain_order=True)).with_row_index().explode("subjects")
    pairs = pairs.drop_nulls()
    subjects = pairs["subjects"].unique(maintain_order=True)
    return Bank(
        questions=np.array(table["question"].to_list(), str),
        discrimination=table["discrimination"].to_numpy(),
        difficulty=table["difficulty"].to_numpy(),
        guess=table["guess"].to_numpy(),
        errors=table[ERRORS].cast(pl.Float64).to_numpy(order="c"),
        topics=np.pad(topics, ((0, table.height - len(topics)), (0, 0))),
        answers=table["answers"].to_numpy(),
        p_correct=table["p_correct"].cast(pl.Float64).to_numpy(),
        flags=np.array(table["flag"].fill_null("").to_list(), str),
        subjects=np.array(subjects.to_list(), str),
        members=np.array([pairs["index"], pairs["subjects"].cast(pl.Enum(subjects)).to_physical()], int),
    )


def build_bank(verdicts: pl.DataFrame, topics: Array, catalog: Catalog, anchor: Bank | None = None) -> Bank:
    """From the item analysis of every question in the catalog. The `anchor`'s other questions are kept as they were."""
    weights, names = question_weights(catalog).sorted_indices(), catalog.subject_names.to_numpy()
    subjects = [names[each].tolist() for each in np.split(weights.indices, weights.indptr[1:])[:-1]]
    table = verdicts.rename({"flags": "flag"}).with_columns(subjects=pl.Series(subjects, dtype=_NAMES))
    if anchor is not None:
        earlier = bank_table(anchor)
        listed = dict(earlier["question", "subjects"].iter_rows())
        subjects = [own or listed.get(question, []) for question, own in zip(table["question"], subjects, strict=True)]
        rest = earlier.filter(~pl.col("question").is_in(table["question"].implode()))
        table = table.with_columns(subjects=pl.Series(subjects, dtype=_NAMES))
        table = pl.concat([table, rest], how="diagonal_relaxed")
    return as_bank(table, topics)


def sound_questions(anchor: Bank) -> pl.DataFrame:
    """Those whose parameters can be relied on to hold a scale."""
    return bank_table(anchor).filter(~anchor.thin & ~anchor.withheld).select("question", *PARAMETERS, *ERRORS)
