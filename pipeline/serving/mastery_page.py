"""The teacher's page: a map of students by subjects, and each student's path."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from pipeline.data.coding import natural_order
from pipeline.errors import UserError
from pipeline.pages.charts import Plot, Series, heat_map, plot
from pipeline.pages.html import write_page
from pipeline.serving.mastery import ALL_SUBJECTS, TREND_ANSWERS, Cohort, paths, standings

MOST_STUDENTS = 1_000
_COLUMNS, _PATHS, _POINTS, _LISTED = 20, 5, 12, 8
# Fewer answers than this are shown as thin evidence, and a smaller trend than this gets no arrow.
_FEW, _MOVING = 5, 0.15


def write_mastery_page(cohort: Cohort, path: Path) -> None:
    if len(cohort.students) > MOST_STUDENTS:
        raise UserError(
            f"A page holds at most {MOST_STUDENTS:,} students, and this would have {len(cohort.students):,}. "
            "Choose some with --group or --student, or write the table with -o."
        )
    table, everything = standings(cohort, every_subject=False), cohort.everything
    shown = [everything, *_subjects_to_show(table, np.append(cohort.catalog.parents, -1))]
    names = {code: ALL_SUBJECTS if code == everything else cohort.catalog.subject_names[code] for code in shown}
    table = table.filter(pl.col("subject").is_in(shown))
    routes = paths(cohort, shown, _POINTS) if cohort.model.tracker.ordered else table.clear()
    routes_of = routes.partition_by("student", "subject", as_dict=True)
    students = [_student(cohort, rows, names, routes_of) for rows in table.partition_by("student")]
    place = {name: at for at, name in enumerate(natural_order(each["name"] for each in students))}
    students.sort(key=lambda each: place[each["name"]])
    met = table.filter(pl.col("answers") > 0)
    falling = [each for each in students if (each["cells"][everything]["trend"] or 0) <= -_MOVING]
    write_page(
        path,
        "mastery.html",
        names=names,
        everything=everything,
        students=students,
        means=dict(met.group_by("subject").agg(pl.col("mastery").mean()).iter_rows()),
        lowest=sorted(students, key=lambda each: each["cells"][everything]["mastery"])[:_LISTED],
        falling=sorted(falling, key=lambda each: each["cells"][everything]["trend"])[:_LISTED],
        classes=_classes(cohort, met, names),
        when=_when(cohort),
        ordered=cohort.model.tracker.ordered,
        limits={"few": _FEW, "moving": _MOVING, "trend": TREND_ANSWERS, "columns": _COLUMNS},
    )


def _subjects_to_show(table: pl.DataFrame, parents: np.ndarray) -> list[int]:
    """A cut through the tree: the most practised subject gives way to its children for as long as they fit."""
    answers = np.bincount(table["subject"], table["answers"], len(parents))[:-1]

    def children(parent: int) -> list[int]:
        found = np.flatnonzero((parents[:-1] == parent) & (answers > 0))
        return list(found[np.argsort(-answers[found], kind="stable")].tolist())

    shown, waiting = list[int](), children(-1)[:_COLUMNS]
    while waiting:
        waiting.remove(subject := max(waiting, key=lambda each: answers[each]))
        below = children(subject)
        if below and (len(shown) + len(waiting) + len(below) <= _COLUMNS or not shown + waiting):
            waiting += below[:_COLUMNS]
        else:
            shown.append(subject)
    return sorted(shown)


def _student(
    cohort: Cohort, rows: pl.DataFrame, names: Mapping[int, str], routes: Mapping[Any, pl.DataFrame]
) -> dict[str, Any]:
    code, cells = rows["student"][0], {row["subject"]: row for row in rows.iter_rows(named=True)}
    practised = [subject for subject, cell in cells.items() if subject != cohort.everything and cell["answers"] >= _FEW]
    weakest = sorted(practised, key=lambda subject: cells[subject]["mastery"])
    drawn = [subject for subject in (cohort.everything, *weakest[:_PATHS]) if (code, subject) in routes]
    charts = [_chart(names[subject], routes[code, subject]) for subject in drawn]
    return {"code": code, "name": cohort.catalog.ids["student"][code], "cells": cells, "charts": charts}


def _chart(title: str, route: pl.DataFrame) -> Plot:
    line = Series("", route["answers"], 100 * route["mastery"], 100 * route["low"], 100 * route["high"])
    return plot([line], "answers", "mastery, %", title=title, size=(300, 190), y_span=(0, 100))


def _classes(cohort: Cohort, table: pl.DataFrame, names: Mapping[int, str]) -> str:
    """Each class's mean, with a student in the class of their latest answer. One class needs no such map."""
    if "group" not in cohort.answers:
        return ""
    latest = cohort.answers.drop_nulls("group").unique("student", keep="last").select("student", "group")
    means = table.join(latest, on="student").group_by("group", "subject").agg(pl.col("mastery").mean())
    groups, found = means["group"].unique().sort(), {row[:2]: row[2] for row in means.iter_rows()}
    shares = [[found.get((group, subject), np.nan) for subject in names] for group in groups]
    rows = cohort.catalog.ids["group"].gather(groups).to_list()
    return heat_map("Mean mastery", rows, list(names.values()), shares) if len(groups) > 1 else ""


def _when(cohort: Cohort) -> str:
    if np.isnan(cohort.now).all():
        return ""
    return f"{datetime.fromtimestamp(np.nanmax(cohort.now), ZoneInfo(cohort.catalog.timezone)):%Y-%m-%d}"
