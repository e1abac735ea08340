"""The tasks of a feature stage, and the files that they leave."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import polars as pl

from pipeline.data.log import load_log
from pipeline.data.split import load_split
from pipeline.engine.room import require_room
from pipeline.engine.task import Context
from pipeline.featurize.audit import audit
from pipeline.featurize.blocks import ON_TRAIN, Blocks, BlockSettings
from pipeline.featurize.crossfit import Crossfit, fit_states
from pipeline.featurize.family import State
from pipeline.featurize.stage import CommonArguments, FeatureStage
from pipeline.featurize.state import load_state, save_state
from pipeline.files import read_json, write_json
from pipeline.stages._tasks import TaskFunction

FEATURES, _CONSTANTS, _STATES, _STATE = "features.parquet", "constants.json", "states", "state"
# What the leanest preset peaks at. Statistics take every row, so no cap on rows lowers it.
_BYTES_AN_ANSWER = 250


class SplitLog(TypedDict):
    data: Path
    split: Path
    blocks: BlockSettings


class StageInput(TypedDict):
    """A feature stage, with the output of its `compute` and `refit` tasks where this task is given them."""

    name: str
    settings: dict[str, Any]
    files: list[str]
    computed: Path | None
    refitted: Path | None


def load_blocks(log: SplitLog) -> Blocks:
    return Blocks.of(load_split(log["split"]), log["blocks"])


def load_stages(context: Context, stages: Sequence[StageInput]) -> list[FeatureStage]:
    loaded = []
    for given in stages:
        files = {file: context.files[f"{given['name']}/{file}"] for file in given["files"]}
        loaded.append(FeatureStage.load(given["name"], given["settings"], context.sources[given["name"]], files))
        if given["computed"]:
            loaded[-1].constants = read_json(given["computed"] / _CONSTANTS)
    return loaded


def final_state(stage: StageInput) -> State:
    """The state that the saved model has: refitted on every row or, if no label reaches it, as fitted on train."""
    return load_state(stage["refitted"] / _STATE) if stage["refitted"] else _kept_state(stage, ON_TRAIN) or {}


def _kept_state(stage: StageInput, name: str) -> State | None:
    folder = stage["computed"] and stage["computed"] / _STATES / name
    return load_state(folder) if folder and folder.is_dir() else None


def open_crossfit(context: Context, log: SplitLog, stages: Sequence[StageInput]) -> Crossfit:
    data, blocks, named = load_log(log["data"]), load_blocks(log), {stage["name"]: stage for stage in stages}
    return Crossfit(
        load_stages(context, stages),
        data.answers,
        blocks,
        CommonArguments(data.catalog, blocks.protocol, int(blocks.train.sum())),
        stored=lambda stage, name: _kept_state(named[stage], name),
        progress=context.progress,
    )


@TaskFunction
def compute(context: Context, log: SplitLog, stages: list[StageInput]) -> None:
    """Write the last stage's columns for the sampled rows, and the states that later stages will want."""
    crossfit = open_crossfit(context, log, stages)
    memory, what = _BYTES_AN_ANSWER * len(crossfit.log), f"Taking features from {len(crossfit.log):,} answers"
    require_room(what, "Point `data.answers` at fewer students.", memory=memory, disk=0, folder=context.out)
    crossfit.keep = lambda name, state: save_state(state, context.out / _STATES / name)
    crossfit.expect = partial(_require_room_for, crossfit.stage.name, int(crossfit.blocks.sampled.sum()), context.out)
    crossfit.calibrate()
    write_json(context.out / _CONSTANTS, crossfit.stage.constants)
    write_columns(crossfit.columns(), context.out / FEATURES)


def _require_room_for(stage: str, rows: int, folder: Path, columns: int) -> None:
    what, size = f"Computing {columns:,} columns of '{stage}' for {rows:,} rows", 4 * rows * columns
    require_room(what, "Lower `split.max_rows`.", memory=2 * size, disk=size, folder=folder)


@TaskFunction
def refit(context: Context, log: SplitLog, stages: list[StageInput]) -> None:
    """Fit the last stage's state for the saved model, on every labelled row."""
    crossfit, fitted = open_crossfit(context, log, stages), {stage["name"]: final_state(stage) for stage in stages[:-1]}
    states = fit_states(crossfit.stages, crossfit.blocks.for_the_model(crossfit.log), crossfit.common, fitted)
    save_state(states[crossfit.stage.name], context.out / _STATE)


@TaskFunction
def check_for_leaks(context: Context, log: SplitLog, stages: list[StageInput]) -> None:
    audit(open_crossfit(context, log, stages))


def write_columns(columns: pl.DataFrame, path: Path) -> None:
    """Features compress poorly and are read many times, so they are stored plain."""
    columns.rechunk().write_parquet(path, compression="uncompressed", statistics=False, row_group_size=1 << 20)
