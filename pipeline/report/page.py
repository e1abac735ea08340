"""Writing report.html."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.data.split import TRAIN
from pipeline.intervals import FEWEST_STUDENTS
from pipeline.pages.html import write_page
from pipeline.report import curves, slices
from pipeline.report.holdout import METRIC_NAMES, TARGET_NAMES, Holdout
from pipeline.report.leaderboard import leaderboard
from pipeline.tables.cells import describe_lines
from pipeline.training.dataset import PARTS
from pipeline.training.ensemble import Choice
from pipeline.training.evaluation import CHOSEN, Evaluation
from pipeline.training.examples import Target

LOG_COLUMNS = ("student", "step", "correct", "tags", *slices.GROUP_COLUMNS)
_LINES_SHOWN = 5


def write_report(
    path: Path,
    evaluation: Evaluation,
    choices: Mapping[Target, Choice],
    log: Log,
    role: Array,
    read: Mapping[str, Any],
    **shown: Any,
) -> None:
    """`read` has the reader's counts and notes, and `shown` goes to the template as it is."""
    metrics, holdout = evaluation.metrics, Holdout(evaluation.rows)
    repairs = [
        {
            "What": note["what"],
            "Count": note["count"],
            "Where": describe_lines(note["lines"][:_LINES_SHOWN], note["count"]),
        }
        for note in read["notes"]
    ]
    write_page(
        path,
        "report.html",
        **shown,
        **_breakdowns(log, role, holdout, forecast=metrics["protocol"] == "forecast"),
        **curves.plots(holdout, CHOSEN),
        counts=read["counts"],
        repairs=repairs,
        metrics=metrics,
        students=holdout.resampler.students,
        boards={name: leaderboard(holdout, name, metrics, choice.tune_losses) for name, choice in choices.items()},
        metric_names=METRIC_NAMES,
        target_names=TARGET_NAMES,
        limits={"interval": FEWEST_STUDENTS, "group": slices.SMALLEST_GROUP, "subjects": slices.MOST_SUBJECTS},
    )


def _breakdowns(log: Log, role: Array, holdout: Holdout, *, forecast: bool) -> dict[str, Any]:
    answers, at = log.answers, holdout.rows["at"].to_numpy()
    # Subjects and lengths of history point to no one, so they need only enough students for an interval.
    held, visible, slicer = answers[at], None if forecast else role == TRAIN, slices.Slicer(holdout, FEWEST_STUDENTS)
    lengths = slices.history_lengths(answers["student"].to_numpy(), answers["step"].to_numpy(), at, visible)
    return {
        "share_right": answers["correct"].mean(),
        "roles": {name: int((role == code).sum()) for name, code in PARTS.items()},
        "subjects": slicer.by_subject(held["tags"], log.catalog) if "tags" in held else None,
        "history": slicer.by_history(lengths),
        "groups": slices.Slicer(holdout).by_group(held, log.catalog),
    }
