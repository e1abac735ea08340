"""The page and tables that compare policies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.adaptive.rules import Rules
from pipeline.pages.charts import Plot, Series, plot
from pipeline.pages.html import write_page

# Rule, then policy, then what `evaluate` found.
Results = Mapping[str, Mapping[str, Mapping[str, Any]]]
Live = Sequence[Mapping[str, Any]]

_LIVE_FIGURES = (
    "ability_error", "stated_error", "mean_length", "longest", "right_decisions", "most_exposed", "questions_used",
)  # fmt: skip
_WINNERS_ANSWERS = 1_382_727
RULES = {
    "hidden": "Targets hidden: a policy cannot ask the questions that it is scored on.",
    "askable": "Targets askable: a policy may ask questions that it is scored on, and then knows those answers.",
}


def rows_of(results: Results) -> list[dict[str, object]]:
    """A row for each rule and policy, with its accuracy at the start, half way and at the end."""
    rows: list[dict[str, object]] = []
    for rule, policies in results.items():
        for policy, result in policies.items():
            curve, last = result["accuracy"], len(result["accuracy"]) - 1
            points = {f"after {asked}": curve[asked] for asked in (0, last // 2, last)}
            rows.append({"targets": rule, "policy": policy, **points, "± 95%": result["margin"]})
    return rows


def live_rows(live: Live) -> list[dict[str, object]]:
    """A row for each set of simulated tests."""
    return [
        {"exposure limit": _limit(each)}
        | {name.replace("_", " "): each[name] for name in _LIVE_FIGURES if each[name] is not None}
        for each in live
    ]


def _limit(tests: Mapping[str, Any]) -> str:
    return str(tests["rules"]["exposure"] or "none")


def published_note(training_answers: int) -> str:
    """The challenge's best result, which is comparable with the askable rule only."""
    times = _WINNERS_ANSWERS / training_answers
    return (
        "The challenge's winning .7474 appears to have been scored with targets askable, on the private students. "
        f"It had {round(times) if times > 3 else round(times, 1):,} times the training data used here."
    )


def write_report(path: Path, results: Results, live: Live, notes: Sequence[str], published: str | None) -> None:
    sections = [
        {
            "title": RULES[rule],
            "chart": _curves(policies),
            "rows": rows_of({rule: policies}),
            "note": published if rule == "askable" else None,
        }
        for rule, policies in results.items()
    ]
    curves = [Series(f"limit: {_limit(each)}", 1 + np.arange(len(each["exposure"])), each["exposure"]) for each in live]
    exposure = plot(curves, "Questions, the most asked first", "Share of tests that ask it", y_span=(0, 1))
    rules = Rules(**live[0]["rules"]).model_dump(exclude_defaults=True)
    simulated = {"rows": live_rows(live), "chart": exposure, "tests": live[0]["tests"], "rules": rules}
    write_page(path, "adaptive.html", sections=sections, notes=notes, live=simulated)


def _curves(policies: Mapping[str, Mapping[str, Any]]) -> Plot:
    curves = {policy: result["accuracy"] for policy, result in policies.items()}
    series = [Series(policy, range(len(curve)), curve, style="marked") for policy, curve in curves.items()]
    return plot(series, "Questions asked", "Accuracy on the targets")


def notes_on(about: Mapping[str, int]) -> list[str]:
    """Who was tested, and what the scored models had seen."""
    notes = [
        f"Means over {about['masks']} masks of {about['students']:,} test students, by models fitted on "
        f"{about['training_answers']:,} answers of other students. The interval is over students."
    ]
    if about["left_out"]:
        notes.append(
            f"Students of the log who were tested, and so left out of the scored models: {about['left_out']:,}."
        )
    if unseen := about["answers_to_unseen_questions"]:
        notes.append(f"Test answers to questions that the bank lacks, which count as average questions: {unseen:,}.")
    return notes
