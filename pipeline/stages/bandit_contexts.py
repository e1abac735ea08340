"""Each student's knowledge, with its covariance, from the first assessment in the `data:` block."""

from typing import Literal

import numpy as np
import polars as pl

from pipeline.bandits.columns import context_table
from pipeline.bandits.policy import Contexts
from pipeline.compiled import Array
from pipeline.config.project import Project, Stage
from pipeline.data.log import load_log, write_frame
from pipeline.engine.task import Context, Task, entry
from pipeline.latent.items import ItemSettings, abilities, fit_items
from pipeline.latent.sparfa import SparfaSettings, fit_sparfa
from pipeline.pages.sheets import write_sheet

CONTEXTS = "contexts.parquet"


class Params(SparfaSettings):
    """The log must hold only answers given before the actions. Settings other than `concepts` are SPARFA's."""

    model: Literal["sparfa", "rasch", "irt"] = "sparfa"
    """`rasch` gives one ability. `irt` is a two-parameter model with `concepts` dimensions."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if "data" not in project.stages:
        raise stage.error("Add a `data:` block that names the first assessment's answers.")
    publish = {"contexts.csv": f"{stage.name}.csv", "loadings.csv": f"{stage.name}_loadings.csv"}
    return [Task(stage.name, entry(measure), stage.params.model_dump(mode="json"), {"data": "data"}, publish=publish)]


def measure(context: Context) -> None:
    params, log = Params.model_validate(context.params), load_log(context.inputs["data"])
    present, student = np.unique(log.answers["student"].to_numpy(), return_inverse=True)
    asked, question = np.unique(log.answers["question"].to_numpy(), return_inverse=True)
    contexts, loadings, easiness = _fit(student, question, log.answers["correct"].to_numpy(), params)
    names = [f"concept_{at + 1}" for at in range(loadings.shape[1])]
    table = context_table(log.catalog.ids["student"].gather(present), names, contexts)
    write_frame(table, context.out / CONTEXTS)
    write_sheet(table, context.out / "contexts.csv")
    questions = {"question": log.catalog.ids["question"].gather(asked), "easiness": easiness}
    write_sheet(pl.DataFrame(questions | dict(zip(names, loadings.T, strict=True))), context.out / "loadings.csv")
    rows = [
        {"concept": name, "questions": int(np.count_nonzero(loadings[:, at])), "spread": contexts.mean[:, at].std()}
        for at, name in enumerate(names)
    ]
    context.summarise(f"Contexts of {len(table):,} students ({params.model})", rows)


def _fit(student: Array, question: Array, correct: Array, params: Params) -> tuple[Contexts, Array, Array]:
    if params.model == "sparfa":
        fit = fit_sparfa(student, question, correct, params)
        return Contexts(*fit.measure(student, question, correct)), fit.loadings, fit.easiness
    settings = ItemSettings(params.concepts, slopes=True) if params.model == "irt" else ItemSettings()
    items = fit_items(student, question, correct, question.max() + 1, settings)
    found = abilities(items, student, question, correct)
    return Contexts(found.mean, found.covariance), items.loadings, items.easiness
