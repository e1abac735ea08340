"""The stage `report`, which the stack plans."""

from pathlib import Path

from pipeline.config.project import Project
from pipeline.engine.task import Context, Task, entry
from pipeline.stages import data, meta
from pipeline.stages._tiers import needed

REPORT = "report.html"


def report_task(project: Project, inputs: dict[str, str]) -> Task:
    """`inputs` holds `rows` and each `features/STAGE`. The report comes last, to show every stage's time."""
    metas = needed(project.stages["stack"], project, "meta")
    fits = {
        f"fit/{target}/{task}": task for stage in metas for task, (target, _, _) in meta.fits(stage, project).items()
    }
    params = {
        "simulated": _simulated(project),
        "demographics": project.demographics,
        "folds": project.stages["split"].params.folds,
        "offsets": {target: metas[0].params.offset_for(target) for target in metas[0].params.targets},
    }
    return Task(
        "report",
        entry(write),
        params,
        inputs | fits | {name: name for name in ("data", "split", "stack", "metrics")},
        publish={REPORT: REPORT},
        after=["predictions" if data.test_source(project) else "model"],
    )


def _simulated(project: Project) -> bool:
    """Whether the log comes from a `simulate` stage, or from a folder that the command of that name wrote."""
    if (answers := project.stages["data"].params.answers) is None:
        return True
    truth = project.root / Path(answers).expanduser() / "truth" / "misconceptions.parquet"
    project.watch(truth)
    return truth.is_file()


def write(context: Context) -> None:
    from pipeline.report.page import write_report

    write_report(context, context.out / REPORT)
