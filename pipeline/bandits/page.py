"""outputs/bandit.html."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pipeline.bandits.estimates import Json
from pipeline.bandits.tables import action_rows, policy_rows, weighted_rows, with_interval
from pipeline.compiled import Array
from pipeline.pages.charts import GREY, Plot, Series, plot
from pipeline.pages.html import write_page

_METHODS = {"replay": "replay", "ips": "inverse propensity", "doubly_robust": "doubly robust"}
_PAIRS_SHOWN = 15


def write_report(path: Path, report: Json) -> None:
    policies = report["policies"]
    replayed = {name: each["replay"]["curve"] for name, each in policies.items() if each["replay"]}
    regret = [
        {"policy": name, "regret (95% interval)": with_interval(estimate)}
        for name, estimate in report.get("regret_intervals", {}).items()
    ]
    write_page(
        path,
        "bandit.html",
        report=report,
        logged=with_interval(report["logged_credit"]),
        actions=action_rows(report),
        credits=_credits(report["by_action"]),
        differences=_differences(report["differences"][:_PAIRS_SHOWN]),
        balance=_balance(report["balance"]),
        curve=_curves(replayed or {name: each["curve"] for name, each in policies.items()}),
        gains=_gains(policies),
        replay=policy_rows(policies, "replay"),
        doubly_robust=weighted_rows(report, "doubly_robust"),
        ips=weighted_rows(report, "ips"),
        regret=regret,
    )


def _credits(actions: Mapping[str, Json]) -> Plot:
    value, low, high = _columns([each["credit"] for each in actions.values()], "value", "low", "high")
    series = Series("", range(len(actions)), value, low, high, "points")
    return plot([series], y_label="Credit, with 95% interval", names=list(actions))


def _differences(pairs: list[Json]) -> list[Json]:
    return [
        {"action": pair["first"], "against": pair["second"], "lead in credit": with_interval(pair, "+")}
        | {"clear": "yes" if pair["clear"] else "no"}
        for pair in pairs
    ]


def _balance(contexts: list[Json]) -> list[Json]:
    return [
        {
            "context": each["context"],
            "largest gap": f"{each['gap']:.2f}",
            "beyond chance": "YES" if each["beyond_chance"] else "no",
        }
        for each in sorted(contexts, key=lambda each: -each["gap"])
    ]


def _curves(curves: Mapping[str, list[Json]]) -> Plot:
    series = []
    for name, points in curves.items():
        x, y, low, high = _columns(points, "trained", "value", "low", "high")
        if name == "random":
            series.append(Series(name, x, y, style="dashed", colour=GREY))
        else:
            series.append(Series(name, x, y) if series else Series(f"{name}, with 95% interval", x, y, low, high))
    return plot(series, "Students trained on", "Average credit")


def _gains(policies: Mapping[str, Json]) -> Plot:
    names, series = [name for name in policies if name != "random"], []
    for offset, (method, label) in enumerate(_METHODS.items(), -1):
        if gains := [policies[name][method]["gain"] for name in names if policies[name][method]]:
            value, low, high = _columns(gains, "value", "low", "high")
            series.append(Series(label, np.arange(len(names)) + offset / 4, value, low, high, "points"))
    series.append(Series("", (-0.5, len(names) - 0.5), 0, style="dashed", colour=GREY))
    return plot(series, y_label="Gain in credit over random, with 95% interval", names=names)


def _columns(records: list[Json], *keys: str) -> Array:
    return np.array([[record[key] for record in records] for key in keys], dtype=float)
