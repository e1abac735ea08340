"""What is known of each question, from raw answers. aggregates.py fills the same shape from a table of totals."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy.special import entr

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.latent.choices import learn_keys

BANDS = 10


@dataclass(frozen=True)
class Evidence:
    """Questions are in the natural order of their ids.

    Attributes:
        table: `question`, `answers` and `correct`, and where the data gives them `confidence`, `confidence_answers`,
            `correlation`, `surprise`, `group_entropy`, `quiz_entropy`, `wording` and `text`. Raw answers also give
            each curve's parameters, and `correlation_a_slope`, the correlation that a discrimination of 1 would bring.
        options: The options' ids. There are none if the data does not record which was chosen.
        chosen: Question x option counts.
        key: Each question's correct option, or -1.
        by_band: Question x option x band of ability counts, weakest first. Only raw answers give any bands.
        band_ability: The mean ability in each band.
    """

    table: pl.DataFrame
    options: Array
    chosen: Array
    key: Array
    by_band: Array
    band_ability: Array

    def column(self, name: str) -> Array | None:
        """The column with NaN where it is empty, or None if it holds nothing at all."""
        if name not in self.table.columns or self.table[name].null_count() == self.table.height:
            return None
        return self.table[name].cast(pl.Float64).to_numpy()

    @property
    def answers(self) -> Array:
        return self.table["answers"].to_numpy()

    @property
    def correct(self) -> Array:
        return self.table["correct"].to_numpy()

    @property
    def offered(self) -> Array:
        """Question x option: those chosen here, and those chosen on nearly all of the most answered questions."""
        totals = self.chosen.sum(axis=1)
        telling = totals >= np.median(totals[totals > 0] if totals.any() else totals)
        return np.asarray((self.chosen > 0) | ((self.chosen[telling] > 0).mean(axis=0) >= 0.8))

    @property
    def distractors(self) -> Array:
        """Question x option: the offered wrong options. An unknown key is taken to be the least chosen option."""
        wrong = self.offered
        if wrong.size:
            rarest = np.where(wrong, self.chosen, np.inf).argmin(axis=1)
            wrong[np.arange(len(wrong)), np.where(self.key >= 0, self.key, rarest)] = False
        return wrong

    def save(self, folder: Path) -> None:
        self.table.write_parquet(folder / "evidence.parquet")
        np.savez(folder / "evidence.npz", **{name: value for name, value in vars(self).items() if name != "table"})

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "evidence.npz") as arrays:
            return cls(pl.read_parquet(folder / "evidence.parquet", glob=False), **arrays)


def binary_entropy(share: Array) -> Array:
    """In nats."""
    return np.asarray(entr(share) + entr(1 - share))


def from_answers(rows: pl.DataFrame, catalog: Catalog, measured: Mapping[str, Array]) -> Evidence:
    """`rows` are first attempts with an `ability` from the student's other answers. `measured` adds columns."""
    ids = catalog.ids["question"]
    question, correct, student = (rows[name].to_numpy() for name in ("question", "correct", "student"))
    accuracy = np.bincount(student, correct)[student] / np.bincount(student)[student]
    signals = {
        "surprise": mean_by(question, abs(correct - accuracy), len(ids)),
        **{f"{by}_entropy": _entropy_within(rows, by, len(ids)) for by in ("group", "quiz") if by in rows.columns},
        **(_confidence(rows, len(ids)) if "confidence" in rows.columns else {}),
    }
    counts = {"answers": tally((len(ids),), question), "correct": np.bincount(question, correct, len(ids)).astype(int)}
    wording = {} if catalog.question_text is None else {"wording": catalog.question_text}
    table = pl.DataFrame({"question": ids, **counts, **measured, **signals, **wording})
    return _with_options(table.fill_nan(None), rows, catalog)


def tally(shape: tuple[int, ...], *codes: Array) -> Array:
    """How many rows have each combination of codes."""
    return np.bincount(np.ravel_multi_index(codes, shape), minlength=int(np.prod(shape))).reshape(shape)


def band_of(ability: Array) -> Array:
    """Each answer's tenth of ability, weakest first."""
    return np.searchsorted(np.quantile(ability, np.arange(1, BANDS) / BANDS), ability)


def mean_by(codes: Array, values: Array, size: int, weights: Array | None = None) -> Array:
    """The mean for each code, or NaN if it has no rows."""
    totals = np.bincount(codes, weights, size)
    sums = np.bincount(codes, values if weights is None else values * weights, size)
    return np.asarray(sums / np.where(totals, totals, np.nan))


def _entropy_within(rows: pl.DataFrame, by: str, size: int) -> Array:
    """The answer-weighted mean of the entropy of right and wrong within each class or quiz."""
    cells = rows.drop_nulls(by).group_by("question", by).agg(pl.len(), pl.col("correct").sum()).sort("question", by)
    question, answers, correct = (cells[name].to_numpy().astype(int) for name in ("question", "len", "correct"))
    return mean_by(question, binary_entropy(correct / answers), size, answers)


def _confidence(rows: pl.DataFrame, size: int) -> dict[str, Array]:
    question, confidence = (column.to_numpy() for column in rows["question", "confidence"].drop_nulls())
    mean = mean_by(question, confidence, size)
    return {"confidence": mean, "confidence_answers": np.bincount(question, minlength=size)}


def _with_options(table: pl.DataFrame, rows: pl.DataFrame, catalog: Catalog) -> Evidence:
    if "option" not in rows.columns or rows["option"].null_count() == rows.height:
        none = np.zeros((table.height, 0, 0), int)
        return Evidence(table, np.array([], str), none.sum(axis=2), np.full(table.height, -1), none, np.zeros(0))
    options = np.array(catalog.ids["option"].to_list(), str)
    banded = rows["question", "option", "ability"].with_columns(band=band_of(rows["ability"].to_numpy()))
    question, option, ability, band = (part.to_numpy() for part in banded.drop_nulls())
    by_band = tally((table.height, len(options), BANDS), question, option, band)
    centres = np.nan_to_num(mean_by(band, ability, BANDS))
    return Evidence(table, options, by_band.sum(axis=2), learn_keys(rows, table.height), by_band, centres)
