"""The results of bandit.json as tables for people."""

from collections.abc import Mapping

from pipeline.bandits.estimates import Json


def action_rows(report: Json) -> list[Json]:
    blanks = any(each["missing"] for each in report["by_action"].values())
    return [
        {"action": name, "given": each["assigned"], "effective sample size": round(each["effective_sample_size"])}
        | ({} if report["biased"] else {"credit (95% interval)": with_interval(each["credit"])})
        | (
            {"missing": f"{each['missing']:.1%}", "bounds": "{:.3f} to {:.3f}".format(*each["bounds"])}
            if blanks
            else {}
        )
        for name, each in report["by_action"].items()
    ]


def policy_rows(results: Mapping[str, Json], method: str, prefix: str = "") -> list[Json]:
    """One method's estimates."""
    table = []
    for name, each in results.items():
        if estimates := each.get(method):
            size = estimates["matched"] if method == "replay" else each["effective_sample_size"]
            table.append(
                {
                    "policy": prefix + name,
                    "credit (95% interval)": with_interval(estimates["credit"]),
                    "gain over random (95% interval)": with_interval(estimates["gain"], "+"),
                    "matched students" if method == "replay" else "effective sample size": round(size),
                }
            )
    return table


def weighted_rows(report: Json, method: str) -> list[Json]:
    return policy_rows(report["policies"], method) + policy_rows(report["always"], method, "always ")


def summary_rows(report: Json) -> list[Json]:
    """The doubly robust table, with replay's gain and the true regret. A biased log gets only its counts."""
    if report["biased"]:
        return action_rows(report)
    gain = "gain over random (95% interval)"
    replayed = {row["policy"]: row[gain] for row in policy_rows(report["policies"], "replay")}
    extra = {"gain by replay": replayed, "regret (simulated)": report.get("regret")}
    return [
        row | {title: values.get(row["policy"]) for title, values in extra.items() if values}
        for row in weighted_rows(report, "doubly_robust")
    ]


def with_interval(estimate: Json, sign: str = "") -> str:
    if estimate["low"] is None:
        return "too few students"
    value, low, high = (f"{estimate[key]:{sign}z.3f}" for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"
