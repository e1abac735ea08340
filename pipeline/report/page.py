"""Gathering a run's artifacts into report.html."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.data.log import ANSWERS, load_catalog
from pipeline.data.split import TRAIN, load_split
from pipeline.engine.task import Context
from pipeline.files import read_json
from pipeline.intervals import FEWEST_STUDENTS
from pipeline.pages.html import write_page
from pipeline.report import curves, slices
from pipeline.report.holdout import METRIC_NAMES, TARGET_NAMES, Holdout
from pipeline.report.importance import importance
from pipeline.report.leaderboard import leaderboard
from pipeline.tables.cells import describe_lines
from pipeline.training.described import Described
from pipeline.training.evaluation import CHOSEN, HOLDOUT_ROWS, METRICS
from pipeline.training.stacking import CHOICE

_LINES_SHOWN = 5


def write_report(context: Context, path: Path) -> None:
    inputs = context.inputs
    metrics, choices = read_json(inputs["metrics"] / METRICS), read_json(inputs["stack"] / CHOICE)
    holdout = Holdout(pl.read_parquet(inputs["metrics"] / HOLDOUT_ROWS, glob=False).rechunk())
    stage_of = Described(inputs).stage_of
    write_page(
        path,
        "report.html",
        **context.params,
        **_data(inputs["data"]),
        **_breakdowns(inputs, holdout, forecast=metrics["protocol"] == "forecast"),
        metrics=metrics,
        students=holdout.resampler.students,
        boards={name: leaderboard(holdout, name, metrics, choice["tune_losses"]) for name, choice in choices.items()},
        **curves.plots(holdout, CHOSEN),
        importances={name: importance(_fits(inputs, name), stage_of) for name in choices},
        seconds=_stage_seconds(context.timings),
        metric_names=METRIC_NAMES,
        target_names=TARGET_NAMES,
        limits={"interval": FEWEST_STUDENTS, "group": slices.SMALLEST_GROUP, "subjects": slices.MOST_SUBJECTS},
    )


def _data(folder: Path) -> dict[str, Any]:
    read = read_json(folder / "notes.json")
    repairs = [
        {
            "What": note["what"],
            "Count": note["count"],
            "Where": describe_lines(note["lines"][:_LINES_SHOWN], note["count"]),
        }
        for note in read["notes"]
    ]
    return {"counts": read["counts"], "repairs": repairs}


def _breakdowns(inputs: Mapping[str, Path], holdout: Holdout, *, forecast: bool) -> dict[str, Any]:
    path, catalog, at = inputs["data"] / ANSWERS, load_catalog(inputs["data"]), holdout.rows["at"].to_numpy()
    stored, role = pl.read_parquet_schema(path), load_split(inputs["split"])["role"].to_numpy()
    log = pl.read_parquet(path, columns=["student", "step", "correct"], glob=False)
    # One column at a time, since only a small share of each is kept.
    wanted = (name for name in ("tags", *slices.GROUP_COLUMNS) if name in stored)
    held = pl.DataFrame([pl.read_parquet(path, columns=[name], glob=False)[name].gather(at) for name in wanted])
    # Subjects and lengths of history point to no one, so they need only enough students for an interval.
    visible, slicer = None if forecast else role == TRAIN, slices.Slicer(holdout, FEWEST_STUDENTS)
    lengths = slices.history_lengths(log["student"].to_numpy(), log["step"].to_numpy(), at, visible)
    return {
        "share_right": log["correct"].mean(),
        "roles": {name: int((role == code).sum()) for code, name in enumerate(("train", "tune", "holdout"))},
        "subjects": slicer.by_subject(held["tags"], catalog) if "tags" in held else None,
        "history": slicer.by_history(lengths),
        "groups": slices.Slicer(holdout).by_group(held, catalog),
    }


def _fits(inputs: Mapping[str, Path], target: str) -> list[dict[str, float]]:
    return [read_json(path / "importance.json") for alias, path in inputs.items() if alias.startswith(f"fit/{target}/")]


def _stage_seconds(timings: Mapping[str, float]) -> list[tuple[str, float]]:
    stages = defaultdict[str, float](float)
    for task, seconds in timings.items():
        stages[task.partition("/")[0]] += seconds
    return sorted(stages.items(), key=lambda pair: -pair[1])
