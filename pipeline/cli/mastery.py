"""`chalkboost mastery`."""

from pathlib import Path

from pipeline.cli._options import History, Output, Repeated, refuse_overwriting


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    output: Output,
    student: Repeated = (),
    history: History = None,
) -> None:
    """Export each student's mastery of each subject, with a 90% interval.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        student: Only this student, but every subject. It may be repeated, and may be a new student.
    """
    from pipeline.api import load
    from pipeline.pages.sheets import write_sheet

    refuse_overwriting(output, config, history)
    table = load(config).mastery(student or None, history)
    write_sheet(table, output)
    print(f"Wrote {len(table):,} rows to {output}.")
