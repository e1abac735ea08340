"""Pictures of a study: its history, and which settings mattered."""

from bisect import bisect_left
from pathlib import Path

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from optuna.importance import MeanDecreaseImpurityImportanceEvaluator
from optuna.trial import FrozenTrial, TrialState

from pipeline.files import replacing
from pipeline.pages.html import chart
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
    with chart("Trial", "Log loss on the tune rows", (7, 4)) as axes:
        best = np.minimum.accumulate(losses)
        axes.step([*numbers, trials[-1].number], [*best, best[-1]], where="post", label="best so far")
        axes.scatter(numbers, losses, label="complete", zorder=3)
        for state, marker, label in ((TrialState.PRUNED, "|", "pruned"), (TrialState.FAIL, "x", "failed")):
            if at := [trial.number for trial in trials if trial.state == state]:
                axes.scatter(at, [0.98] * len(at), marker=marker, label=label, transform=axes.get_xaxis_transform())
        axes.margins(y=0.15)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
        _save(axes, path)


def plot_importance(path: Path, shares: dict[str, float], space: Space) -> None:
    label = "Share of importance" + " within its colour" * (len(space.groups) > 1)
    with chart(label, "", (7, 1.2 + 0.25 * max(3, len(shares)))) as axes:
        for paths in space.groups.values():
            names = [name for name in shares if name in paths]
            axes.barh(names, [shares[name] for name in names])
        axes.invert_yaxis()
        if not shares:
            axes.set_axis_off()
            axes.text(
                0.5, 0.5, "Too few trials or settings to tell which matter.", ha="center", transform=axes.transAxes
            )
        _save(axes, path)


def _save(axes: Axes, path: Path) -> None:
    figure = axes.get_figure(root=True)
    assert figure is not None
    with replacing(path) as aside:
        figure.savefig(aside, format="png", dpi=130)
