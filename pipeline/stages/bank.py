"""Calibrate a question bank for adaptive tests."""

from pydantic import Field

from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry


class Params(Settings):
    """An item response model with general ability and topics, fitted on each student's first try at each question."""

    topics: int = Field(64, ge=0, le=256)
    """The most dimensions beyond general ability. With 0 the model is the classical one, with guessing."""
    guess: float | None = Field(None, ge=0, le=0.45)
    """The weakest student's chance of a right answer. The default is 0.8 / the number of options, or else 0.1."""
    few_answers: int = Field(30, ge=1)
    """A question with fewer answers is flagged, and live sessions ask it only when no other is left."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if "data" not in project.stages:
        raise stage.error("A bank is calibrated from the `data:` block, and there is none.")
    publish = {"bank.npz": f"{stage.name}.npz", "bank.csv": f"{stage.name}.csv"}
    return [Task(stage.name, entry(fit), stage.params.model_dump(), inputs={"data": "data"}, publish=publish)]


def fit(context: Context) -> None:
    from pipeline.adaptive.bank import BANK
    from pipeline.adaptive.building import as_answers, bank_table, build_bank
    from pipeline.data.attempts import first_attempts
    from pipeline.data.log import load_log
    from pipeline.pages.sheets import write_sheet

    log = load_log(context.inputs["data"])
    bank = build_bank(as_answers(first_attempts(log.answers)), log.catalog, **context.params)
    bank.save(context.out / BANK)
    write_sheet(bank_table(bank), context.out / "bank.csv")
    thin = {f"with under {context.params['few_answers']} answers": int(bank.thin.sum())}
    context.summarise("Question bank", [{"questions": len(bank), **thin, "dimensions": bank.loadings.shape[1]}])
