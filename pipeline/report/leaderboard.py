"""Every model and baseline of one target, set beside the one that is served."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.intervals import Estimate
from pipeline.report.holdout import RASCH, Holdout
from pipeline.training.ensemble import AVERAGE, STACK
from pipeline.training.evaluation import CHOSEN

_BASELINES = {"correct": RASCH, "option": "option_shares"}
_TIERS = {"select": "tier 1", "meta": "tier 2", "stack": "tier 3", "latent": "latent model", "baseline": "baseline"}
_ROLES = {STACK: "the stack", AVERAGE: "plain average of tier 2"}


@dataclass(frozen=True)
class Entry:
    """`behind` is this model's log loss minus the served model's."""

    name: str
    role: str
    scores: Mapping[str, Estimate]
    behind: Estimate
    tune_loss: float | None


@dataclass(frozen=True)
class Leaderboard:
    """`others` are in order of log loss, and `baseline` is the strongest kind of baseline among them."""

    served: Entry
    others: list[Entry]
    baseline: Entry


def leaderboard(holdout: Holdout, target: str, metrics: Mapping[str, Any], tune: Mapping[str, float]) -> Leaderboard:
    """`metrics` is metrics.json. The best single model is picked by its `tune` loss, never on the holdout."""
    tiers = {name: row["tier"] for name, row in metrics["models"][target].items()}
    best = min((name for name in tune if tiers[name] != "stack"), key=tune.__getitem__)
    roles = {name: _ROLES.get(name, _TIERS[tier]) for name, tier in tiers.items()}
    roles[best] += ", best single model"
    served = holdout.scores(target, CHOSEN)

    def entry(name: str, role: str, scores: Mapping[str, Estimate]) -> Entry:
        return Entry(name, role, scores, scores["log_loss"] - served["log_loss"], tune.get(name))

    entries = {name: entry(name, role, holdout.scores(target, name)) for name, role in roles.items()}
    return Leaderboard(
        entry(metrics[CHOSEN][target]["model"], "served, after calibration", served),
        sorted(entries.values(), key=lambda each: each.behind.value or 0),
        entries[_BASELINES[target]],
    )
