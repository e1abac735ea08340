"""A project's log as its files now stand, read through the cache but without a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from pipeline.data.log import load_log
from pipeline.data.rows import RowReader
from pipeline.engine.task import SUMMARY
from pipeline.errors import UserError
from pipeline.files import read_json
from pipeline.planning.checking import building
from pipeline.planning.plan import Workspace


@dataclass(frozen=True)
class ProjectLog:
    """`trains` says whether a run would save a model, and `notes` what reading dropped or repaired."""

    answers: pl.DataFrame
    reader: RowReader
    protocol: str
    trains: bool
    notes: list[str]


def project_log(path: str | Path, overrides: Sequence[str] = ()) -> ProjectLog:
    with building(Workspace(path), overrides, ["data"]) as (loaded, built):
        if "data" not in built:
            raise UserError(f"{path} has no `data:` block, so it has no log of answers.")
        folder, project = built["data"], loaded.project
        trains = any(stage.kind == "stack" for stage in project.stages.values())
        notes = read_json(folder / SUMMARY)["notes"]
        return ProjectLog(load_log(folder).answers, RowReader.load(folder), project.protocol, trains, notes)
