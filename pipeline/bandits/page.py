"""outputs/bandit.html."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from pipeline.bandits.evaluation import METHODS, Json, rows, weighted_rows, with_interval
from pipeline.compiled import Array
from pipeline.pages.html import chart, embed, write_page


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
        curve=_curves(replayed or {name: each["curve"] for name, each in policies.items()}),
        gains=_gains(policies),
        replay=rows(policies, "replay"),
        doubly_robust=weighted_rows(report, "doubly_robust"),
        ips=weighted_rows(report, "ips"),
        regret=regret,
    )


def _curves(curves: Mapping[str, list[Json]]) -> str:
    with chart("Students trained on", "Average credit") as axes:
        for at, (name, points) in enumerate(curves.items()):
            x, y, low, high = (_column(points, key) for key in ("trained", "value", "low", "high"))
            axes.plot(x, y, "--" if name == "random" else "-", label=name, color="grey" if name == "random" else None)
            if at == 0:
                axes.fill_between(x, low, high, alpha=0.12, label=f"{name}, 95% interval")
        _legend(axes)
        return embed(axes)


def _gains(policies: Mapping[str, Json]) -> str:
    names = [name for name in policies if name != "random"]
    with chart("Gain in credit over random, with 95% interval", "") as axes:
        for offset, (method, label) in enumerate(METHODS.items(), -1):
            if gains := [policies[name][method]["gain"] for name in names if policies[name][method]]:
                value, place = _column(gains, "value"), np.arange(len(names)) + offset / 5
                axes.errorbar(value, place, xerr=_column(gains, "high") - value, fmt="o", markersize=3, label=label)
        axes.axvline(0, color="grey", linewidth=1)
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        if names:
            _legend(axes)
        return embed(axes)


def _legend(axes: Axes) -> None:
    axes.legend(frameon=False, ncols=4, fontsize=8, loc="lower center", bbox_to_anchor=(0.5, 1))


def _column(records: list[Json], key: str) -> Array:
    return np.array([record[key] for record in records], dtype=float)
