"""What the learners work on: the sampled rows' labels, roles and folds, and the features that line up with them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.log import RESULTS, Log
from pipeline.data.split import HOLDOUT, TRAIN, TUNE
from pipeline.errors import UserError, nearest
from pipeline.featurize.blocks import Blocks
from pipeline.featurize.stage import FeatureStage
from pipeline.latent.choices import learn_keys
from pipeline.training.examples import Examples, Target, columns_of, latents_for

PARTS = {"train": TRAIN, "tune": TUNE, "holdout": HOLDOUT}


def list_rows(log: Log, split: pl.DataFrame, blocks: Blocks, folds: int) -> pl.DataFrame:
    """Each sampled row's labels, role and fold. `at` is its place in the log, and `key` is learned from train."""
    results, n_questions = (
        log.answers.select(name for name in RESULTS if name in log.answers),
        log.catalog.size("question"),
    )
    rows = results.drop("key", strict=False).with_row_index("at").hstack(split).filter(blocks.sampled)
    train, question = results.filter(blocks.train), rows["question"].to_numpy()
    rows = rows.with_columns(
        # Rows with one draw, such as a student's under forecast, stay in one fold.
        fold=(pl.col("draw").rank("dense") % folds).cast(pl.Int16),
        new_question=np.bincount(train["question"].to_numpy(), minlength=n_questions)[question] == 0,
    )
    return rows.with_columns(key=learn_keys(train, n_questions)[question]) if "option" in rows else rows


def spread(rows: Array, most: int | None) -> Array:
    """At most `most` of `rows`, evenly spaced."""
    return rows if most is None or len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


@dataclass(frozen=True)
class Dataset:
    """`rows` is from `list_rows`. `tables` has each feature stage's columns, in memory or still on disk."""

    rows: pl.DataFrame
    n_options: int
    tables: Mapping[str, pl.LazyFrame]

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return {stage: self.tables[stage].collect_schema().names() for stage in sorted(self.tables)}

    @cached_property
    def stage_of(self) -> dict[str, str]:
        """Each feature column's stage."""
        return {name: stage for stage, names in self.columns.items() for name in names}

    def refuse_clashes(self, stages: Sequence[FeatureStage]) -> None:
        families, owners = {stage.name: stage.family for stage in stages}, dict[str, str]()
        for stage, family in families.items():
            for name in self.columns[stage]:
                if (owner := owners.setdefault(name, stage)) != stage:
                    raise family.error(
                        f"the stage '{stage}' makes a column '{name}', and so does '{owner}' "
                        f"({families[owner].where()}). Rename one, or give one stage a `prefix`."
                    )

    def by_stage(self, inputs: Iterable[str]) -> dict[str, list[str]]:
        """The columns that `inputs` are made from, under the stage that makes them."""
        found: dict[str, list[str]] = {}
        for name in columns_of(inputs, self.stage_of):
            found.setdefault(self.stage_of[name], []).append(name)
        return found

    def features(self, inputs: Iterable[str], positions: Array | None = None) -> pl.DataFrame:
        """The columns that `inputs` are made from, for all rows or for those at `positions`."""
        frames = (
            self.tables[stage].select(names).collect(engine="in-memory").rechunk()
            for stage, names in self.by_stage(inputs).items()
        )
        return pl.DataFrame([each for frame in frames for each in (frame if positions is None else frame[positions])])

    def positions(self, target: Target, part: str, most: int | None = None) -> Array:
        """The rows of a part that give examples, or `most` of them spread evenly.

        Distractors are learned from wrong answers, but predicted for all.
        """
        chosen = pl.col("role") == PARTS[part]
        if target == "option" and part != "holdout":
            chosen &= (pl.col("correct") == 0) & (pl.col("option") != pl.col("key"))
        return spread(np.flatnonzero(self.rows.select(chosen.fill_null(False)).to_series().to_numpy()), most)

    def in_fold(self, positions: Array, fold: int) -> Array:
        return np.asarray(self.rows["fold"].to_numpy()[positions] == fold)

    def examples(self, target: Target, features: pl.DataFrame, positions: Array) -> Examples:
        return Examples.of(target, features, self.rows, positions, self.n_options)

    def offset(self, target: Target, name: str | None) -> str | None:
        """The logit column that `name` stands for: itself, or the first that a stage of that name makes."""
        latents = latents_for(target, self.stage_of)
        suffix = "_logit" if target == "correct" else "_logit@"
        matches = [latent for latent in latents if latent in (name, f"{name}@", f"{name}{suffix}")]
        matches += [latent for latent in latents if name in self.by_stage([latent])]
        if name is not None and not matches:
            raise UserError(
                f"The offset '{name}' is no {suffix} column, nor a stage that makes one. {nearest(name, latents)}"
            )
        return matches[0] if matches else None
