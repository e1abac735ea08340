"""`chalkboost recommend`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from pipeline.cli._options import Flag, History, Repeated, refuse_overwriting
from pipeline.cli._printing import OptionalOutput, write_or_print


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    output: OptionalOutput = None,
    student: Repeated = (),
    group: str | None = None,
    n: Annotated[int, Parameter(name=("-n", "--n"))] = 5,
    chance: float = 0.7,
    repeats: Flag = False,
    history: History = None,
) -> None:
    """Pick what each student should practise next: weak or fading subjects, at a chosen chance of success.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        student: Only this student. It may be repeated, and may be a new student.
        group: Only the students of this class.
        n: Questions for each student.
        chance: The chance of a right answer to aim for.
        repeats: Allow questions that the student has already answered.
    """
    from pipeline.api import load
    from pipeline.pages.sheets import write_table
    from pipeline.serving.recommending import Wish, recommend

    if output:
        refuse_overwriting(output, config, history)
    wish, model = Wish(n, chance, repeats), load(config)
    students = [*student, *([] if group is None else model.gradebook.students_in(group))]
    cohort = model.gradebook.cohort(students or None, history)
    table = recommend(model.trained, cohort, wish, history)
    for note in cohort.notes:
        print(note)
    if short := len(cohort.students) - (table["rank"] == n).sum():
        print(f"Students with fewer than {n} questions left: {short:,}.", *["--repeats allows more."] * (not repeats))
    write_or_print(table, output, write_table)
