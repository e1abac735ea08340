"""The described rows: their labels, roles and folds, and the feature files that line up with them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.log import RESULTS, load_log, write_frame
from pipeline.data.split import HOLDOUT
from pipeline.engine.room import require_room
from pipeline.engine.task import Context
from pipeline.errors import UserError, nearest
from pipeline.featurize.tasks import FEATURES, load_blocks, load_nodes
from pipeline.files import read_json, write_json
from pipeline.latent.choices import learn_keys
from pipeline.training.examples import Examples, Target, behind, latents_for

ROWS = "rows.parquet"
# A learner holds its features as a table, as a matrix and in its own form. Selection keeps about this many.
_BYTES_A_CELL, _MOST_SELECTED = 12, 200


def list_rows(context: Context) -> None:
    """Write each described row's labels, role and fold. `at` is its place in the log. `key` comes from train."""
    log, blocks = load_log(context.inputs["data"], RESULTS), load_blocks(context)
    rows = log.answers.drop("key", strict=False).with_row_index("at")
    rows = rows.with_columns(role=blocks.role, draw=blocks.draw).filter(blocks.described)
    # Rows with one draw, such as a student's under forecast, stay in one fold.
    rows = rows.with_columns(fold=(pl.col("draw").rank("dense") % context.params["folds"]).cast(pl.Int16))
    if "option" in rows:
        keys = learn_keys(log.answers.filter(blocks.train), log.catalog.size("question"))
        rows = rows.with_columns(key=keys[rows["question"].to_numpy()])
    write_frame(rows, context.out / ROWS)
    write_json(context.out / "rows.json", {"options": log.catalog.size("option")})


def check_columns(context: Context) -> None:
    """Refuse a column that two stages make, or more rows than will fit, before any learner starts."""
    families, owners = {node.name: node.family for node in load_nodes(context)}, dict[str, str]()
    for stage, family in families.items():
        for name in pl.read_parquet_schema(context.inputs[f"features/{stage}"] / FEATURES):
            if (owner := owners.setdefault(name, stage)) != stage:
                raise family.error(
                    f"the stage '{stage}' makes a column '{name}', and so does '{owner}' ({families[owner].where()}). "
                    "Rename one, or give one stage a `prefix`."
                )
    rows = pl.scan_parquet(context.inputs["rows"] / ROWS, glob=False).select(pl.len()).collect().item()
    memory = _BYTES_A_CELL * rows * min(len(owners), _MOST_SELECTED)
    require_room(f"Training on {rows:,} rows", "Lower `split.max_rows`.", memory=memory, disk=0, folder=context.out)


@dataclass(frozen=True)
class Described:
    """Reads a task's inputs: `rows`, and `features/STAGE` for each feature stage."""

    inputs: Mapping[str, Path]

    @cached_property
    def rows(self) -> pl.DataFrame:
        return pl.read_parquet(self.inputs["rows"] / ROWS, glob=False).rechunk()

    @cached_property
    def n_options(self) -> int:
        return int(read_json(self.inputs["rows"] / "rows.json")["options"])

    @cached_property
    def stage_of(self) -> dict[str, str]:
        """Each feature column's stage."""
        stages = [alias.removeprefix("features/") for alias in self.inputs if alias.startswith("features/")]
        return {name: stage for stage in stages for name in pl.read_parquet_schema(self._file(stage))}

    def _file(self, stage: str) -> Path:
        return self.inputs[f"features/{stage}"] / FEATURES

    def features(self, inputs: Iterable[str], positions: Array | None = None) -> pl.DataFrame:
        """The columns that `inputs` are made from, for all rows or for those at `positions`."""
        by_stage: dict[str, list[str]] = {}
        for name in behind(inputs, self.stage_of):
            by_stage.setdefault(self.stage_of[name], []).append(name)
        frames = (
            pl.read_parquet(self._file(stage), columns=names, glob=False).rechunk() for stage, names in by_stage.items()
        )
        return pl.DataFrame(
            [column for frame in frames for column in (frame if positions is None else frame[positions])]
        )

    def positions(self, target: Target, role: int) -> Array:
        """The rows of a role that give examples. Distractors are learned from wrong answers, but predicted for all."""
        chosen = pl.col("role") == role
        if target == "option" and role != HOLDOUT:
            chosen &= (pl.col("correct") == 0) & (pl.col("option") != pl.col("key"))
        return np.flatnonzero(self.rows.select(chosen.fill_null(False)).to_series().to_numpy())

    def sample(self, target: Target, role: int, most: int | None) -> Array:
        """At most `most` of `positions`, spread evenly."""
        positions = self.positions(target, role)
        return (
            positions
            if most is None or len(positions) <= most
            else positions[np.linspace(0, len(positions) - 1, most).astype(int)]
        )

    def in_fold(self, positions: Array, fold: int) -> Array:
        return np.asarray(self.rows["fold"].to_numpy()[positions] == fold)

    def examples(self, target: Target, features: pl.DataFrame, positions: Array) -> Examples:
        return Examples.of(target, features, self.rows, positions, self.n_options)

    def offset(self, target: Target, name: str | None) -> str | None:
        """The logit column that `name` stands for: itself, or the first that a stage of that name makes."""
        latents = latents_for(target, self.stage_of)
        stages = {latent: self.stage_of[behind([latent], self.stage_of)[0]] for latent in latents}
        suffix = "_logit" if target == "correct" else "_logit@"
        matches = [latent for latent in latents if latent in (name, f"{name}@", f"{name}{suffix}")]
        matches += [latent for latent in latents if stages[latent] == name]
        if name is not None and not matches:
            raise UserError(
                f"The offset '{name}' is no {suffix} column, nor a stage that makes one. {nearest(name, latents)}"
            )
        return matches[0] if matches else None
