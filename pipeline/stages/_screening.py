"""The task that screens candidate keys for a sweep, and the stage that would encode those it finds."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.config.project import Project
from pipeline.data.availability import ANSWER_KEY
from pipeline.data.log import load_log
from pipeline.data.split import TUNE
from pipeline.engine.task import Context, Task
from pipeline.featurize.family import Layout
from pipeline.featurize.sums import refuse_keys
from pipeline.featurize.view import View
from pipeline.files import write_json
from pipeline.stages._current import CURRENT, load_current, plan_current
from pipeline.stages._dataset import DatasetInput, dataset_input, open_dataset
from pipeline.stages._family import feature_stages, layout_of, provided
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.training.ensemble import STACK
from pipeline.training.screening import Residuals, real_keys, screen_keys

SCREENING, SCREENED = f"{STACK}/keys", "keys.json"
_EXPECTED = "_expected"
_KEPT = 6
# A number with more values than this is a measurement, which makes a poor key.
_MOST_LEVELS = 64
# Keys times rows, and the fewest and most keys.
_EFFORT, _FEWEST, _MOST = 400_000_000, 1500, 4000


def plan_screening(project: Project) -> list[Task]:
    stages = (stage for stage in feature_stages(project) if stage.kind == "residual_encoding")
    encoded = [sorted(key) for stage in stages for key in getattr(stage.params, "keys", ())]
    inputs = output_of("data"), dataset_input(project), output_of(CURRENT)
    return [plan_current(project), screen.task(SCREENING, *inputs, sorted(_makers(project)), encoded, project.protocol)]


def encoding_stage(project: Project, keys: list[list[str]]) -> dict[str, Any]:
    """The `kind` and `needs` of a stage that can encode these keys."""
    makers = _makers(project)
    needs = {makers[name] for key in [*keys, [_EXPECTED]] for name in key if name in makers}
    return {"kind": "residual_encoding" if _EXPECTED in makers else "target_encoding", "needs": sorted(needs)}


def _makers(project: Project) -> dict[str, str]:
    """The stage that derives each column that other stages can read."""
    layout = layout_of(project)
    return {name: stage.name for stage in feature_stages(project) for name in provided(stage, project, layout)}


@TaskFunction
def screen(
    context: Context,
    data: Path,
    dataset: DatasetInput,
    current: Path,
    derived: list[str],
    encoded: list[list[str]],
    protocol: str,
) -> None:
    """Leave how many keys were screened, and those found that are not `encoded` already."""
    log, opened = load_log(data), open_dataset(dataset)
    positions, logits = load_current(current, opened)
    rows, layout = opened.rows[positions], Layout.of(log, protocol)
    own = log.answers.drop(ANSWER_KEY, "answer_id", "step", "order", *layout.availability.unknown, strict=False)
    made = opened.features(set(derived) - set(log.catalog.keys), positions)
    columns = {each.name: each for each in (*own[rows["at"]], *made)}.values()
    view = View(pl.DataFrame([each for each in columns if _is_key(each, each.name in log.catalog.ids)]))
    residuals = Residuals({name: view.bits(name) for name in view.rows.columns}, rows["correct"].to_numpy(), logits)
    tune, most = rows["role"].to_numpy() == TUNE, int(np.clip(_EFFORT // len(rows), _FEWEST, _MOST))
    screened = screen_keys(residuals[~tune], own.columns, lambda key: not refuse_keys([key], layout), most)
    found = (asdict(each) for each in real_keys(residuals, tune, screened) if list(each.key) not in encoded)
    write_json(context.out / SCREENED, {"screened": len(screened), "found": list(islice(found, _KEPT))})


def _is_key(column: pl.Series, coded: bool) -> bool:
    """Derived ids, such as the previous question, start with an underscore."""
    levels = column.n_unique()
    is_id = coded or (
        column.name.startswith("_") and (column.cast(pl.Float64).fill_nan(None).drop_nulls() % 1 == 0).all()
    )
    return levels > 1 and "+" not in column.name and (is_id or levels <= _MOST_LEVELS)
