"""The item report: a card for each question, with its option curves, rank interval and flags."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.pages.html import write_page
from pipeline.quality.evidence import Evidence
from pipeline.quality.results import Results

_MOST_CARDS = 2000
_FIFTHS = 5
_FEWEST_IN_A_POINT = 3


def _by_fifth(evidence: Evidence) -> Array:
    counts = evidence.by_band
    return np.asarray(counts.reshape(*counts.shape[:2], _FIFTHS, counts.shape[2] // _FIFTHS).sum(axis=3))


def curve_table(evidence: Evidence) -> pl.DataFrame:
    """The numbers behind every question's curves. Fifth 1 holds the weakest students."""
    counts = _by_fifth(evidence)
    question, option, fifth = np.nonzero(evidence.offered[:, :, None] & (counts.sum(axis=1, keepdims=True) > 0))
    return pl.DataFrame({
        "QuestionId": evidence.table["question"].gather(question),
        "option": evidence.options[option],
        "is_key": option == evidence.key[question],
        "fifth": fifth + 1,
        "answers": counts[question, option, fifth],
        "share": counts[question, option, fifth] / counts.sum(axis=1)[question, fifth],
    })  # fmt: skip


def write_report(path: Path, results: Results, rows: Sequence[dict[str, object]], notes: Sequence[str]) -> None:
    evidence, flags, table = results.evidence, results.flags, results.table()
    concern = np.select([flags.likely_key >= 0, flags.dead.any(axis=1), ~flags.thin], [0, 1, 2], 3)
    shown = np.lexsort((table["ranking"], concern))[:_MOST_CARDS]
    counts, offered = _by_fifth(evidence), evidence.offered
    titles = ("Likely wrong key", "Dead distractor", "No flags", "Too few answers")
    sections: dict[str, list[dict[str, Any]]] = {}
    for at in shown.tolist():
        options = [
            {
                "name": evidence.options[option],
                "colour": option % 8,
                "key": option == evidence.key[at],
                "share": evidence.chosen[at, option] / max(evidence.chosen[at].sum(), 1),
                "points": _points(counts[at], option),
            }
            for option in np.flatnonzero(offered[at]).tolist()
        ]
        sections.setdefault(titles[concern[at]], []).append(table.row(at, named=True) | {"options": options})
    about = {"rows": rows, "notes": notes, "ranking": results.chosen, "questions": table.height, "shown": len(shown)}
    write_page(path, "quality.html", sections=sections, curves=bool(evidence.by_band.size), **about)


def _points(counts: Array, option: int) -> str:
    """An option's line on a 200 x 100 drawing."""
    totals = counts.sum(axis=0)
    fifths = np.flatnonzero(totals >= _FEWEST_IN_A_POINT)
    return " ".join(f"{20 + 40 * fifth},{100 - 100 * counts[option, fifth] / totals[fifth]:.0f}" for fifth in fifths)
