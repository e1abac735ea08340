"""What a sweep prints."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from optuna import Study
from optuna.trial import FrozenTrial, TrialState
from rich.console import Console

from pipeline.planning.display import show_table

_STATES = {"COMPLETE": "complete", "PRUNED": "pruned", "FAIL": "failed", "RUNNING": "running"}
_FLAT_TRIALS = 6
_METRICS = {"log_loss": "holdout log loss", "auc": "AUC", "accuracy": "accuracy"}


def counts(trials: Sequence[FrozenTrial]) -> dict[str, int]:
    found = Counter(trial.state.name for trial in trials)
    return {label: found[state] for state, label in _STATES.items()}


def tally(trials: Sequence[FrozenTrial]) -> str:
    return ", ".join(f"{count} {label}" for label, count in counts(trials).items() if count) or "no trials"


def trial_line(trial: FrozenTrial, is_best: bool) -> str:
    if trial.state == TrialState.COMPLETE:
        outcome = f"loss {trial.value:.5f}{' (best)' * is_best}"
    elif trial.state == TrialState.PRUNED:
        outcome = f"pruned at fold {len(trial.intermediate_values)}"
    else:
        outcome = _STATES[trial.state.name]
    group = trial.user_attrs.get("group")
    drawn = " ".join(f"{path.removeprefix(f'{group}.')}={_short(value)}" for path, value in trial.params.items())
    what = (
        "the starting config" if trial.number == 0 else drawn if group in ("sweep", "features") else f"{group}: {drawn}"
    )
    reason = trial.user_attrs.get("reason", "").partition("\n")[0]
    return f"  trial {trial.number:<3} {outcome:<19}  {what}" + (f"\n            {reason}" if reason else "")


def flatness(trials: Sequence[FrozenTrial]) -> str | None:
    """A warning, given once, that the night is likely to be wasted."""
    losses = [trial.value for trial in trials if trial.state == TrialState.COMPLETE]
    if len(losses) != _FLAT_TRIALS or len(set(losses)) > 1:
        return None
    return (
        f"  These {_FLAT_TRIALS} complete trials have exactly the same loss, so their settings do not reach what is "
        "served. On a small log that is usually the latent model, and only its own settings matter."
    )


def show_studies(console: Console, studies: Sequence[Study]) -> None:
    for study in studies:
        trials = study.get_trials(deepcopy=False)
        complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        best = min(complete, key=lambda trial: trial.value or 0.0, default=None)
        console.print(f"{study.study_name}: {tally(trials)}.", style="bold")
        for trial in trials:
            console.print(trial_line(trial, trial is best))


def show_summary(console: Console, summary: Mapping[str, Any], start_values: Mapping[str, Any]) -> None:
    rows = []
    for name, label in (("start", "starting config"), ("best", f"best (trial {summary['best']['trial']})")):
        row = {"config": label, "tune loss": summary[name]["tune_loss"]}
        for target, scores in summary[name]["holdout"].items() or [(None, {})]:
            held_out = {heading: scores[metric] for metric, heading in _METRICS.items() if metric in scores}
            rows.append(row | {"task": target} | held_out)
            row = {}
    console.print()
    show_table(console, rows)
    console.print()
    for path, value in summary["best"]["settings"].items():
        if path in start_values:
            was = start_values[path]
            console.print(f"  {path}: {'default' if was is None else _short(was)} -> {_short(value)}")
    if summary["added"]:
        console.print(f"  Added features: encodings of {', '.join(summary['added'])}")


def screening_line(screened: Mapping[str, Any]) -> str:
    keys = ", ".join(f"{'+'.join(each['key'])} ({each['gain']:.4f})" for each in screened["found"])
    outcome = f"To try, with the log loss that each may save: {keys}" if keys else "None adds more than chance could"
    return f"Screened {screened['screened']:,} keys. {outcome}."


def _short(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
