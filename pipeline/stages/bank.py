"""Calibrate a question bank for adaptive tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.stages._items import FEW_ANSWERS, few_answers, items_task

if TYPE_CHECKING:
    from pipeline.adaptive.bank import Bank
    from pipeline.data.catalog import Catalog
    from pipeline.quality.analysis import Analysis


class Params(Settings):
    """An item response model with general ability and topics, fitted on each student's first try at each question."""

    topics: int = Field(64, ge=0, le=256)
    """The most dimensions beyond general ability. With 0 the model is the classical one."""
    guess: float | None = Field(None, ge=0, le=0.5)
    """The weakest student's chance of a right answer, for every question: 0 gives the 2PL. The default fits each."""
    few_answers: int = Field(FEW_ANSWERS, ge=1)
    """A question with fewer answers is flagged, and live sessions ask it only when no other is left."""
    anchor: str | None = None
    """An earlier bank's .npz file or a, b, c table. Its questions keep their values, and new ones join its scale."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if "data" not in project.stages:
        raise stage.error("A bank is calibrated from the `data:` block, and there is none.")
    items, params = items_task(stage, project), {"few_answers": few_answers(stage, project)}
    publish = {"bank.npz": f"{stage.name}.npz", "bank.csv": f"{stage.name}.csv"}
    inputs = {"data": "data", "items": items.name}
    return [items, Task(stage.name, entry(fit), params, inputs, items.files, publish=publish)]


def fit(context: Context) -> None:
    from pipeline.adaptive.bank import BANK
    from pipeline.adaptive.building import bank_table
    from pipeline.adaptive.exchange import flat
    from pipeline.data.log import load_catalog
    from pipeline.pages.sheets import write_sheet
    from pipeline.quality.analysis import Analysis

    analysis, few = Analysis.load(context.inputs["items"]), context.params["few_answers"]
    bank = bank_of(analysis, load_catalog(context.inputs["data"]), few, context.files)
    bank.save(context.out / BANK)
    write_sheet(flat(bank_table(bank)), context.out / "bank.csv")
    counts = {"questions": len(bank), "faulty, never asked": int(bank.withheld.sum())}
    counts |= {f"with under {few} answers": int(bank.thin.sum()), "dimensions": bank.topics.shape[1] + 1}
    if "anchor" in context.files:
        counts["anchors in this log"] = int(analysis.evidence.table["anchored"].sum())
    context.summarise("Question bank", [counts])


def bank_of(analysis: "Analysis", catalog: "Catalog", few: int, files: Mapping[str, Path]) -> "Bank":
    from pipeline.adaptive.building import build_bank
    from pipeline.adaptive.exchange import open_bank
    from pipeline.quality.flags import find_flags

    anchor = open_bank(files["anchor"]) if "anchor" in files else None
    return build_bank(find_flags(analysis.evidence, few).verdicts(), analysis.topics, catalog, anchor)
