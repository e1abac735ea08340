"""Pictures of a study: its history, and which settings mattered."""

from bisect import bisect_left
from pathlib import Path

import numpy as np
import optuna
from optuna.importance import MeanDecreaseImpurityImportanceEvaluator
from optuna.trial import FrozenTrial, TrialState

from pipeline.pages.charts import GREY, Series, plot
from pipeline.sweep.space import Space
from pipeline.sweep.study import FINISHED

_FEWEST_TRIALS = 4


def importances(trials: list[FrozenTrial], space: Space) -> dict[str, float]:
    """Each setting's share of the importance within its group. A learner's only setting is left out.

    A random forest predicts each trial's rank, so pruned ones count too: the sooner pruned, the worse.
    """
    finished = [trial for trial in trials if trial.state in FINISHED]
    found: dict[str, float] = {}
    for paths in space.groups.values():
        ranked = optuna.create_study(direction="minimize")
        distributions = {path: space.axes[path].distribution for path in paths}
        members = [trial for trial in finished if trial.params.keys() >= set(paths)]
        order = sorted(map(_standing, members))
        for trial in members:
            rank = bisect_left(order, _standing(trial))
            params = {path: trial.params[path] for path in paths}
            ranked.add_trial(optuna.create_trial(params=params, distributions=distributions, value=rank))
        if len(ranked.trials) >= _FEWEST_TRIALS and (len(paths) > 1 or len(space.groups) == 1):
            evaluator = MeanDecreaseImpurityImportanceEvaluator(seed=0)
            found |= optuna.importance.get_param_importances(ranked, evaluator=evaluator)
    return {path: float(share) for path, share in found.items()}


def _standing(trial: FrozenTrial) -> tuple[bool, int, float]:
    pruned = trial.state == TrialState.PRUNED
    return pruned, -len(trial.intermediate_values) * pruned, trial.value or 0.0


def plot_history(path: Path, trials: list[FrozenTrial]) -> None:
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    numbers, losses = [trial.number for trial in complete], np.array([trial.value for trial in complete])
    steps = np.repeat([*numbers, trials[-1].number], 2)[1:-1], np.minimum.accumulate(losses).repeat(2)
    series = [Series("best so far", *steps), Series("complete", numbers, losses, style="points")]
    above = losses.max() + 0.1 * (np.ptp(losses) or 0.01)
    for state, label, colour in ((TrialState.PRUNED, "pruned", GREY), (TrialState.FAIL, "failed", "black")):
        if at := [trial.number for trial in trials if trial.state == state]:
            series.append(Series(f"{label} (no loss)", at, above, style="points", colour=colour))
    plot(series, "Trial", "Log loss on the tune rows", size=(640, 360)).save_png(path)


def plot_importance(path: Path, shares: dict[str, float], space: Space) -> None:
    names, values = list(shares), np.array(list(shares.values()))
    groups = (np.flatnonzero(np.isin(names, paths)) for paths in space.groups.values())
    series = [Series("", rows, values[rows], 0, values[rows], "points") for rows in groups]
    label = "Share of importance" + " within its colour" * (len(space.groups) > 1)
    plot(series, y_label=label, size=(720, 0), y_span=(0, 1), names=names or ["Too few to tell"]).save_png(path)
