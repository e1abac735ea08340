"""`chalkboost mastery`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from pipeline.cli._options import History, Overrides, Repeated, refuse_overwriting
from pipeline.cli._printing import OptionalOutput, write_or_print
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.serving.gradebook import Gradebook


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    output: OptionalOutput = None,
    page: Path | None = None,
    student: Repeated = (),
    group: str | None = None,
    history: History = None,
    at: Annotated[date | None, Parameter(help="Mastery at the end of this day, written as 2025-03-31.")] = None,
    overrides: Overrides = (),
) -> None:
    """Give each student's mastery of each subject now, with a 90% interval and a trend.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder. With no model, its log is used.
        page: Write a page for a teacher to this HTML file. It names students.
        student: Only this student, but every subject. It may be repeated, and may be a new student.
        group: Only the students of this class.
    """
    from pipeline.pages.sheets import write_sheet
    from pipeline.serving.mastery import named, standings
    from pipeline.serving.mastery_page import write_mastery_page

    for path in filter(None, (output, page)):
        refuse_overwriting(path, config, history, overrides=overrides)
    if page and page.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"{page}: the page is HTML, so end its name in .html. For a table, use -o.")
    book = _gradebook(config, overrides)
    cohort = book.cohort([*student, *([] if group is None else book.students_in(group))] or None, history, at)
    for note in cohort.notes:
        print(note)
    if page:
        write_mastery_page(cohort, page)
        print(f"Wrote {page}, which names {len(cohort.students):,} students.")
    if output or not page:
        write_or_print(named(standings(cohort, every_subject=bool(student)), cohort.catalog), output, write_sheet)


def _gradebook(config: Path, overrides: tuple[str, ...]) -> "Gradebook":
    from pipeline.api import load
    from pipeline.planning.logs import project_log
    from pipeline.planning.plan import Workspace, model_folder
    from pipeline.serving.gradebook import Gradebook

    if (model_folder(config) / "model.json").exists() or not Workspace(config).path.is_file():
        if overrides:
            print("--set changes nothing here, since the saved model holds its own log and settings.")
        return load(config).gradebook
    log = project_log(config, overrides)
    if log.trains:
        print("There is no saved model, so mastery is fitted to the log alone.")
    return Gradebook(log.answers, log.reader)
