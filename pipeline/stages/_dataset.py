"""The dataset as tasks see it, and the files that a learner's task leaves."""

from pathlib import Path
from typing import TypedDict

import numpy as np
import polars as pl

from pipeline.config.project import Project
from pipeline.data.log import RESULTS, load_log, write_frame
from pipeline.data.split import load_split
from pipeline.engine.room import require_room
from pipeline.engine.task import Context, Task
from pipeline.featurize.blocks import Blocks
from pipeline.files import read_json, write_json
from pipeline.stages._family import feature_stages, split_log, stage_inputs, with_sources
from pipeline.stages._features import FEATURES, SplitLog, StageInput, load_stages
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.training.dataset import Dataset, list_rows
from pipeline.training.fitting import Fitted
from pipeline.training.tiers import Logits, Trained

ROWS, _FITTED, _LOGITS, SCORE = "rows.parquet", "model", "logits.npz", "score.json"
# A learner holds its features as a table, as a matrix and in its own form. Selection keeps about this many.
_BYTES_A_CELL, _MOST_SELECTED = 12, 200


class DatasetInput(TypedDict):
    rows: Path
    features: dict[str, Path]


def dataset_input(project: Project) -> DatasetInput:
    return {
        "rows": output_of("rows"),
        "features": {each.name: output_of(each.name) for each in feature_stages(project)},
    }


def plan_dataset(project: Project) -> list[Task]:
    """The stages `rows` and `columns`, which every tier rests on."""
    stages = feature_stages(project)
    checking = check_columns.task("columns", dataset_input(project), stage_inputs(stages, project))
    listing = write_rows.task("rows", split_log(project), project.stages["split"].params.folds)
    return [listing, with_sources(checking, stages, project)]


@TaskFunction
def write_rows(context: Context, log: SplitLog, folds: int) -> None:
    data, split = load_log(log["data"], RESULTS), load_split(log["split"])
    write_frame(list_rows(data, split, Blocks.of(split, log["blocks"]), folds), context.out / ROWS)
    write_json(context.out / "rows.json", {"options": data.catalog.size("option")})


@TaskFunction
def check_columns(context: Context, dataset: DatasetInput, stages: list[StageInput]) -> None:
    """Refuse a column that two stages make, or more rows than will fit, before any learner starts."""
    found = open_dataset(dataset)
    found.refuse_clashes(load_stages(context, stages))
    what, memory = f"Training on {len(found.rows):,} rows", len(found.rows) * min(len(found.stage_of), _MOST_SELECTED)
    require_room(what, "Lower `split.max_rows`.", memory=_BYTES_A_CELL * memory, disk=0, folder=context.out)


def open_dataset(given: DatasetInput) -> Dataset:
    return Dataset(
        pl.read_parquet(given["rows"] / ROWS, glob=False).rechunk(),
        read_json(given["rows"] / "rows.json")["options"],
        {stage: pl.scan_parquet(folder / FEATURES, glob=False) for stage, folder in given["features"].items()},
    )


def save_trained(trained: Trained, folder: Path) -> None:
    trained.fitted.save(folder / _FITTED)
    save_logits(trained.logits, folder)


def load_fitted(folder: Path, threads: int = 1) -> Fitted:
    return Fitted.load(folder / _FITTED, threads)


def save_logits(logits: Logits, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / _LOGITS, allow_pickle=False, **logits)


def load_logits(folder: Path) -> Logits:
    with np.load(folder / _LOGITS) as arrays:
        return dict(arrays)
