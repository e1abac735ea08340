"""The item report: what to fix, how well the test measures, a card for each question, and the rankings."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.intervals import Wald
from pipeline.latent.dif import FEWEST_ANSWERS
from pipeline.pages.charts import COLOURS, GREY, Plot, Series, plot
from pipeline.pages.html import write_page
from pipeline.quality.evidence import Evidence
from pipeline.quality.results import Results
from pipeline.quality.tables import FIFTHS

_MOST_CARDS, _MOST_FIXES, _MOST_DIF_ROWS = 1000, 200, 60
_LONGEST_WORDING = 160
_ORDER = (
    "Likely wrong key",
    "Reversed",
    "Weak",
    "Differs between groups",
    "Dead distractor",
    "No flags",
    "Too few answers",
)
Tables = Mapping[str, pl.DataFrame]
_FEWEST_IN_A_POINT = 3


def _by_fifth(evidence: Evidence) -> Array:
    counts = evidence.by_band
    return np.asarray(counts.reshape(*counts.shape[:2], FIFTHS, counts.shape[2] // FIFTHS).sum(axis=3))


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


def headlines(results: Results, tables: Tables, dif_withheld: bool) -> Iterator[str]:
    """What was found, and what could not be checked."""
    yield results.flag_counts()
    if dif_withheld:
        yield "Groups are not compared, because `demographics` is false."
    if (dif := tables.get("dif")) is not None and dif.is_empty():
        yield f"Groups are not compared: no question has {FEWEST_ANSWERS} answers both inside and outside a group."
    elif dif is not None:
        differing, tested = dif.filter("flagged")["question"].n_unique(), dif["question"].n_unique()
        yield f"Differs by {dif['by'][0]}: {differing:,} of the {tested:,} questions with enough answers."
    if tables:
        students, reliability, alpha = tables["summary"].row(0)
        classical = "" if alpha is None else f" Cronbach's alpha: {alpha:.2f}."
        yield f"Reliability, over {students:,} students: {reliability:.2f}.{classical}"


def write_report(
    path: Path, results: Results, tables: Tables, first: Sequence[str], rows: Sequence[object], notes: Sequence[str]
) -> None:
    """`first` are the headlines, and `rows` and `notes` are about the rankings."""
    evidence, table = results.evidence, results.table()
    faults = [list(results.flags.faults(at)) for at in range(table.height)]
    concern = [_ORDER.index(each[0].kind if each else "No flags") for each in faults]
    order = sorted(range(table.height), key=concern.__getitem__)
    wording = evidence.table["wording"].to_list() if "wording" in evidence.table else [None] * table.height
    cards = {
        at: table.row(at, named=True) | {"wording": shorten(wording[at] or "", _LONGEST_WORDING, placeholder="...")}
        for at in order[:_MOST_CARDS]
    }
    charts = _Charts(evidence, tables)
    sections: dict[str, list[dict[str, Any]]] = {}
    for at, card in cards.items():
        card |= {"place": at, "faults": [fault for fault in faults[at] if fault.action], "chart": charts.of(at)}
        sections.setdefault(_ORDER[concern[at]], []).append(card | {"options": charts.legend(at)})
    fixes = [card for card in cards.values() if card["faults"]][:_MOST_FIXES]
    counts = {"questions": table.height, "to_fix": sum(any(fault.action for fault in each) for each in faults)}
    best = table.sort("ranking").select("QuestionId", "ranking", pl.col(r"^[a-z]+_rank$")).head(10).to_dicts()
    ranking = {"chosen": results.chosen, "rows": rows, "notes": notes, "best": best}
    about = {"fixes": fixes, "sections": sections, "shown": len(cards), "first": first, "ranking": ranking}
    write_page(path, "quality.html", **counts, **about, scale=_scale_charts(tables), dif=_dif_chart(tables))


class _Charts:
    """Each question's options by fifth of ability or, with no options, its credit beside the model's."""

    def __init__(self, evidence: Evidence, tables: Tables) -> None:
        self.evidence, self.counts, self.offered = evidence, _by_fifth(evidence), evidence.offered
        curves = tables["curves"].filter(pl.col("answers") >= _FEWEST_IN_A_POINT) if tables else None
        self.curves = {} if curves is None else curves.partition_by("question", as_dict=True)

    def of(self, at: int) -> Plot | None:
        series = self._options(at) if self.evidence.chosen[at].any() else self._credit(at)
        series = [each for each in series if np.size(each.x) > 1]
        top = max([1, *(np.max(each.y) for each in series)])
        return plot(series, size=(230, 130), x_span=(1, FIFTHS), y_span=(0, top)) if series else None

    def _options(self, at: int) -> list[Series]:
        totals, key = self.counts[at].sum(axis=0), self.evidence.key[at]
        fifths = np.flatnonzero(totals >= _FEWEST_IN_A_POINT)
        shares = self.counts[at][:, fifths] / totals[fifths]
        return [
            Series("", fifths + 1, shares[option], style="bold" if option == key else "dashed", colour=_colour(option))
            for option in np.flatnonzero(self.offered[at])
        ]

    def _credit(self, at: int) -> list[Series]:
        if (curve := self.curves.get((self.evidence.table["question"][at],))) is None:
            return []
        fifth, credit, expected = curve["fifth", "credit", "expected"].to_numpy().T
        return [
            Series("", fifth, expected, style="dashed", colour=GREY),
            Series("", fifth, credit, style="bold", colour=COLOURS[0]),
        ]

    def legend(self, at: int) -> list[dict[str, Any]]:
        evidence = self.evidence
        answers, chosen = max(evidence.answers[at], 1), evidence.chosen[at]
        options = [
            {"name": evidence.options[each], "colour": _colour(each), "key": each == evidence.key[at], "share": share}
            for each, share in enumerate(chosen / answers)
            if self.offered[at, each] and chosen.any()
        ]
        blank = {"name": "no option", "colour": GREY, "key": False, "share": 1 - chosen.sum() / answers}
        return options + [blank] * bool(options and chosen.sum() < answers)


def _colour(option: int | np.integer[Any]) -> str:
    return COLOURS[option % len(COLOURS)]


def _scale_charts(tables: Tables) -> list[Plot]:
    if not tables:
        return []
    ability, error = tables["scale"]["ability", "error"].to_numpy().T
    counts, edges = np.histogram(tables["students"]["ability"].clip(-4, 4), np.arange(-4, 4.1, 0.5))
    steps = Series("", np.repeat(edges, 2)[1:-1], heights := np.repeat(counts, 2), 0, heights)
    return [
        plot([Series("", ability, error)], "Ability", title="Standard error", x_span=(-4, 4), y_span=(0, 1)),
        plot([steps], "Ability", title="Students", x_span=(-4, 4)),
    ]


def _dif_chart(tables: Tables) -> Plot | None:
    """The comparisons with the smallest p-values."""
    if (dif := tables.get("dif")) is None or dif.is_empty():
        return None
    dif = dif.sort("p_value", maintain_order=True).head(_MOST_DIF_ROWS).sort("gap").with_row_index("place")
    series = []
    for flagged, colour in ((False, GREY), (True, COLOURS[1])):
        place, gap, error = dif.filter(flagged=flagged)["place", "gap", "gap_error"].to_numpy().T
        margin = error * Wald(0, 1).margin()
        series.append(
            Series("flagged" * (flagged and len(gap) > 0), place, gap, gap - margin, gap + margin, "points", colour)
        )
    names = [f"{question}, {by} {group}" for question, by, group in dif["question", "by", "group"].iter_rows()]
    return plot(series, "", "The group's advantage, in log odds", names=names, size=(560, 330))
