"""What a tried feature added: the gain with its interval, a verdict, and where it helps."""

from typing import Any

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.errors import UserError
from pipeline.featurize.blocks import Blocks
from pipeline.intervals import FEWEST_STUDENTS, Wald, mean_and_error
from pipeline.report.holdout import Holdout
from pipeline.report.slices import Slicer, history_lengths
from pipeline.training.addition import Addition
from pipeline.training.evaluation import CHOSEN
from pipeline.training.metrics import auc, losses

VERSION = 1
_WITHOUT = "without"


def describe(addition: Addition, rows: pl.DataFrame, log: Log, blocks: Blocks) -> dict[str, Any]:
    """The content of outputs/tried/NAME.json. `rows` are the dataset's rows that were scored."""
    y, students = rows["correct"].to_numpy(), rows["unit"].n_unique()
    if students < FEWEST_STUDENTS:
        raise UserError(f"A verdict needs {FEWEST_STUDENTS} students to score, and this log gives {students}.")
    before, after = losses(y, addition.without), losses(y, addition.with_)
    gain = Wald(*mean_and_error(before - after, rows["unit"].to_numpy()), students)
    low, high = gain.interval()
    return {
        "version": VERSION,
        "verdict": "helps" if low > 0 else "hurts" if high < 0 else "unclear",
        "gain": {"value": gain.value, "low": low, "high": high},
        "answers": len(y),
        "students": students,
        "log_loss": {"without": float(before.mean()), "with": float(after.mean())},
        "auc": {"without": auc(y, addition.without), "with": auc(y, addition.with_)},
        "columns": addition.shares,
        "where": _where(addition, rows, log, blocks) if low > 0 else [],
    }


def _where(addition: Addition, rows: pl.DataFrame, log: Log, blocks: Blocks) -> list[dict[str, Any]]:
    """The gain by length of history and by subject, largest first."""
    logits: dict[str, Array] = {f"logit:{_WITHOUT}": addition.without, f"logit:{CHOSEN}": addition.with_}
    slicer, at = Slicer(Holdout(rows.with_columns(**logits)), baseline=_WITHOUT), rows["at"].to_numpy()
    student, step = (log.answers[name].to_numpy() for name in ("student", "step"))
    lengths = history_lengths(student, step, at, None if blocks.forecast else blocks.train)
    parts = {"known answers": slicer.by_history(lengths)}
    if "tags" in log.answers:
        parts["subject"] = slicer.by_subject(log.answers["tags"].gather(at), log.catalog)
    found: list[dict[str, Any]] = [
        {"by": by, "part": each.label, "answers": each.answers, "gain": each.gain.value, "low": low, "high": high}
        for by, slices in parts.items()
        for each in slices
        for low, high in [each.gain.interval or (np.nan, np.nan)]
        if np.isfinite(low)
    ]
    return sorted(found, key=lambda each: -each["gain"])
