"""Every estimate that a log supports, and what they say together. Results are the JSON of outputs/bandit.json."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from pydantic import Field

from pipeline.bandits import weighting
from pipeline.bandits.policies import Recipe
from pipeline.bandits.replays import replay, require_uniform
from pipeline.bandits.trial import Trial
from pipeline.config.params import Settings
from pipeline.intervals import Wald

Json: TypeAlias = dict[str, Any]

VERSION = 1
AUTO_REPLAY_UP_TO = 2000
FEW_STUDENTS = 10
METHODS = {"replay": "replay", "ips": "inverse propensity", "doubly_robust": "doubly robust"}
_JUDGED_BY = ("replay", "doubly_robust")
_SOURCE_NOTES = {
    "uniform": "Probabilities were not logged: all actions are stated to have been equally likely.",
    "estimated": "Probabilities are ESTIMATED from the actions' shares. That is sound only if actions were "
    "random within each group.",
}


class EvaluationSettings(Settings):
    """How a log is evaluated."""

    replay: bool | Literal["auto"] = "auto"
    """`auto` replays a uniformly random log of up to 2,000 students. `true` fails on a log that was not uniform."""
    shuffles: int | None = Field(None, ge=1, le=1_000_000)
    """The orders that replay averages over: by default 2,000 up to 100 students, falling to 200 at 1,000."""
    resamples: int = Field(100, ge=20, le=10_000)
    """The resamples of students behind replay's intervals."""
    seed: int = Field(0, ge=0)


def why_no_replay(trial: Trial, settings: EvaluationSettings) -> str | None:
    if settings.replay is True:
        require_uniform(trial)
    elif settings.replay is False:
        return "Replay is switched off."
    elif reason := trial.why_not_uniform():
        return f"Replay is refused: it needs uniformly random actions, but {reason}."
    elif len(trial) > AUTO_REPLAY_UP_TO:
        return f"Replay is slow past {AUTO_REPLAY_UP_TO:,} students. Set `replay: true` to run it."
    return None


def evaluate(trial: Trial, recipe: Recipe, settings: EvaluationSettings) -> Json:
    """One policy's estimates."""
    replayed = not why_no_replay(trial, settings) and replay(
        trial, recipe, settings.shuffles, settings.resamples, settings.seed
    )
    return {"replay": replayed.as_json() if replayed else None} | weighting.weighted(
        trial, recipe, settings.seed
    ).as_json()


def conclude(trial: Trial, policies: Mapping[str, Json], settings: EvaluationSettings, notes: list[str]) -> Json:
    """The policies' estimates, beside those of giving everyone one action, and the verdict."""
    fixed = {
        name: weighting.weigh(trial, weighting.always(trial, at), settings.seed).as_json()
        for at, name in enumerate(trial.actions)
    }
    better, worse = _told_from_random(policies)
    cautions = [why_no_replay(trial, settings), _SOURCE_NOTES.get(trial.source)]
    if trial.source == "logged" and (odd := trial.misweighted()):
        cautions.append(
            f"The logged probabilities do not fit how often {', '.join(odd)} was given, so estimates are unreliable. "
            "The column must hold the chance of the action in its own row."
        )
    if thin := [name for name, each in policies.items() if each["effective_sample_size"] < FEW_STUDENTS]:
        cautions.append(f"The weighted estimates of {', '.join(thin)} rest on under {FEW_STUDENTS} effective students.")
    return {
        "version": VERSION,
        "simulated": False,
        "verdict": _verdict(better, worse, len(trial)),
        "better_than_random": better,
        "worse_than_random": worse,
        "students": len(trial),
        "questions": len(trial.credit),
        "actions": {name: int((trial.action == at).sum()) for at, name in enumerate(trial.actions)},
        "probabilities": trial.source,
        "logged_credit": Wald.of_mean(trial.reward).as_json(),
        "notes": [*notes, *filter(None, cautions)],
        "policies": dict(policies),
        "always": {name: {key: value for key, value in each.items() if key != "curve"} for name, each in fixed.items()},
    }


def rows(results: Mapping[str, Json], method: str, prefix: str = "") -> list[Json]:
    """One method's estimates as a table for people."""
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
    return rows(report["policies"], method) + rows(report["always"], method, "always ")


def summary_rows(report: Json) -> list[Json]:
    """The doubly robust table, with replay's gain and the true regret where there are any."""
    replayed = {row["policy"]: row["gain over random (95% interval)"] for row in rows(report["policies"], "replay")}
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


def _told_from_random(policies: Mapping[str, Json]) -> tuple[list[str], list[str]]:
    gains = [
        (name, Wald.from_json(each[method]["gain"]))
        for name, each in policies.items()
        for method in _JUDGED_BY
        if each[method] and name != "random"
    ]
    bounds = [(name, *gain.interval(comparisons=len(gains))) for name, gain in gains]
    better = dict.fromkeys(name for name, low, _ in bounds if low > 1e-9)
    return list(better), list(dict.fromkeys(name for name, _, high in bounds if high < -1e-9))


def _verdict(better: list[str], worse: list[str], students: int) -> str:
    basis = f"on these {students:,} students, at 95% confidence across all the comparisons made"
    found = [
        f"{word} than random {basis}: {', '.join(names)}."
        for word, names in (("Better", better), ("Worse", worse))
        if names
    ]
    return " ".join(found) or f"No policy can be told from random {basis}."
