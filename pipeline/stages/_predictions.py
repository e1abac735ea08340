"""The stage `predictions`, which scores the test file with the saved model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.config.project import Project
from pipeline.data.copies import copied_from, copied_note
from pipeline.engine.task import Context, Task
from pipeline.files import write_json
from pipeline.pages.sheets import write_table
from pipeline.stages import data
from pipeline.stages._evaluation import TEST_SCORES
from pipeline.stages._family import feature_stages, with_sources
from pipeline.stages._files import received
from pipeline.stages._model import MODEL
from pipeline.stages._tasks import TaskFunction, output_of
from pipeline.stages._tiers import metas_of
from pipeline.training.learners import module_name
from pipeline.training.predictions import SUBMISSIONS, score_labelled, write_submissions
from pipeline.training.saving import load_model

PREDICTIONS = "predictions.csv"
_SHOWN = {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}


def plan(project: Project) -> list[Task]:
    if not (test := data.test_source(project)):
        return []
    models = [
        model for stage in (project.stages["stack"], *metas_of(project)) for model in stage.params.models.values()
    ]
    task = predict.task("predictions", output_of(MODEL), data.is_eedi(project))
    task = replace(
        task,
        params={**task.params, **test.params},
        inputs={**task.inputs, **test.inputs},
        files=test.files,
        modules=sorted({module_name(model["learner"]) for model in models}),
        publish={name: name for name in (PREDICTIONS, *(f"{name}.zip" for name in SUBMISSIONS.values()))},
    )
    return [with_sources(task, feature_stages(project), project)]


@TaskFunction
def predict(context: Context, model: Path, submissions: bool) -> None:
    saved = load_model(model / MODEL, context.threads)
    (rows,), catalog = saved.reader.read(received(context, "test"))
    predictions = saved.predictions(rows, [], catalog, context.progress)
    write_table(predictions, context.out / PREDICTIONS)
    if submissions:
        write_submissions(predictions, context.out)
    scores = score_labelled(saved, rows.coded, predictions["p_correct"].to_numpy())
    write_json(context.out / TEST_SCORES, scores)
    title = f"Test file: {len(predictions):,} rows, {rows.coded['correct'].count():,} of them labelled"
    table = [
        {"questions": part, **{label: shown(row[name]) for name, label in _SHOWN.items()}}
        for part, row in scores.items()
    ]
    copies = copied_note(copied_from(saved.log, rows.coded), catalog.ids["student"])
    context.summarise(title, table, [*rows.notes, *copies])


def shown(score: dict[str, Any]) -> str:
    """A score and its interval, as text."""
    if score["value"] is None:
        return ""
    return f"{score['value']:.4f}" + ("" if score["low"] is None else f" ({score['low']:.4f} to {score['high']:.4f})")
