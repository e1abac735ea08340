"""The tasks of a feature stage, and the files that they leave."""

from functools import partial
from pathlib import Path

import polars as pl

from pipeline.data.log import load_log
from pipeline.data.split import load_split
from pipeline.engine.room import require_room
from pipeline.engine.task import Context
from pipeline.featurize.audit import audit
from pipeline.featurize.blocks import Blocks
from pipeline.featurize.crossfit import Crossfit, label_free
from pipeline.featurize.family import State
from pipeline.featurize.node import Node, Setting
from pipeline.featurize.state import load_state, save_state
from pipeline.files import read_json, write_json

FEATURES, CONSTANTS, STATES = "features.parquet", "constants.json", "states"
# What the leanest preset peaks at. Statistics take every row, so no cap on rows lowers it.
_BYTES_AN_ANSWER = 250


def load_blocks(context: Context) -> Blocks:
    split = load_split(context.inputs["split"])
    return Blocks(split["role"].to_numpy(), split["draw"].to_numpy(), **context.params["blocks"])


def load_nodes(context: Context) -> list[Node]:
    """The task's nodes, with the constants of those that are already built."""
    nodes = [Node.load(name, context.params["nodes"][name], context.sources[name]) for name in context.params["order"]]
    for node in nodes:
        if folder := context.inputs.get(f"features/{node.name}"):
            node.constants = read_json(folder / CONSTANTS)
    return nodes


def open_crossfit(context: Context) -> Crossfit:
    log, blocks = load_log(context.inputs["data"]), load_blocks(context)
    setting = Setting(log.catalog, "forecast" if blocks.forecast else "completion", int(blocks.train.sum()))

    def stored(node: Node, name: str) -> State | None:
        artifact = context.inputs.get(f"{'final' if name == 'final' else 'features'}/{node.name}")
        return load_state(artifact / STATES / name) if artifact and (artifact / STATES / name).is_dir() else None

    return Crossfit(load_nodes(context), log.answers, blocks, setting, stored, progress=context.progress)


def describe(context: Context) -> None:
    """Write the columns of the described rows, and the states that later stages will want."""
    crossfit = open_crossfit(context)
    memory, what = _BYTES_AN_ANSWER * len(crossfit.log), f"Taking features from {len(crossfit.log):,} answers"
    require_room(what, "Point `data.answers` at fewer students.", memory=memory, disk=0, folder=context.out)
    if crossfit.node.family.shared or label_free(crossfit.node, crossfit.nodes):
        crossfit.keep = lambda name, state: save_state(state, context.out / STATES / name)
    crossfit.expect = partial(_require_room_for, crossfit.node.name, int(crossfit.blocks.described.sum()), context.out)
    crossfit.calibrate()
    write_json(context.out / CONSTANTS, crossfit.node.constants)
    write_columns(crossfit.describe(), context.out / FEATURES)


def _require_room_for(stage: str, rows: int, folder: Path, columns: int) -> None:
    what, size = f"Describing {rows:,} rows with {columns:,} columns of '{stage}'", 4 * rows * columns
    require_room(what, "Lower `split.max_rows`.", memory=2 * size, disk=size, folder=folder)


def refit(context: Context) -> None:
    """Fit the saved model's state, on every labelled row."""
    crossfit = open_crossfit(context)
    save_state(crossfit.state(crossfit.blocks.final_pass()), context.out / STATES / "final")


def check_for_leaks(context: Context) -> None:
    audit(open_crossfit(context))


def write_columns(columns: pl.DataFrame, path: Path) -> None:
    """Features compress poorly and are read many times, so they are stored plain."""
    columns.rechunk().write_parquet(path, compression="uncompressed", statistics=False, row_group_size=1 << 20)
