"""Whether a log can support a verdict: its actions' students must be alike (balance), and enough of them (overlap)."""

from dataclasses import dataclass

import numpy as np

from pipeline.bandits.regression import Regression, curved_terms, effective_size
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.intervals import FEWEST_STUDENTS

STUDENTS_PER_CONTEXT = 4
# How often a log that really was random is refused. Less is asked of one that says how its actions were drawn.
_FALSE_ALARMS = {"estimated": 0.01, "logged": 0.001, "uniform": 0.001}
_NEGLIGIBLE = 0.1
_OWN_ROW = "The column of probabilities must hold the chance of the action in its own row."
_SAY_HOW = (
    "Give the probabilities with which actions were drawn, or the groups within which they were (`estimate_within`)."
)


@dataclass(frozen=True)
class Balance:
    """The largest gap in a context between one action's students and the rest, in standard deviations."""

    context: str
    gap: float
    beyond_chance: bool


def against_the_rest(actions: int) -> Array:
    return np.asarray((np.eye(actions) * actions - 1) / (actions - 1))[: 1 if actions == 2 else None]


def balance(trial: Trial) -> list[Balance]:
    """Of every context, after weighting and within strata. A curved term is listed only if it is out of balance."""
    x, names = trial.covariates(unlisted=True)
    curved, sources = curved_terms(x, names)
    terms, contrasts = np.column_stack([x, curved]), against_the_rest(len(trial.actions))
    gaps = Regression(trial, x[:, :0]).differences(terms, contrasts)
    comparisons = terms.shape[1] * len(contrasts) * 0.05 / _FALSE_ALARMS[trial.source]
    found: dict[str, Balance] = {}
    for at, (name, spread) in enumerate(zip([*names, *sources], terms.std(axis=0), strict=True)):
        sizes = np.nan_to_num([abs(each[at].value) for each in gaps])
        limits = [max(each[at].margin(comparisons), _NEGLIGIBLE * spread) for each in gaps]
        this = Balance(name, float(sizes.max() / spread), bool((sizes > limits).any()))
        if at < len(names) or (this.beyond_chance and not any(each.beyond_chance for each in found.values())):
            found[name] = this
    return list(found.values())


def overlap(trial: Trial) -> list[float]:
    """For each action, the effective number of its students who have an outcome and could have had another."""
    weights = (trial.possible.sum(axis=1) > 1) * ~np.isnan(trial.reward) / trial.probability
    return [effective_size(trial.student_totals(weights * (trial.action == at))) for at in range(len(trial.actions))]


def bias(trial: Trial, balances: list[Balance]) -> list[str]:
    """Reasons to think that the estimates measure who got each action, and not what it did."""
    reasons = []
    if trial.source == "logged" and (odd := trial.misweighted()):
        reasons.append(f"the logged probabilities do not fit how often {', '.join(odd)} was given. {_OWN_ROW}")
    if uneven := sorted((each for each in balances if each.beyond_chance), key=lambda each: -each.gap):
        shown = ", ".join(f"{each.context} by {each.gap:.1f}" for each in uneven[:3])
        advice = _OWN_ROW if trial.source == "logged" else _SAY_HOW
        reasons.append(
            f"the contexts predict the action. The actions' students differed in {shown} standard deviations, so a "
            f"difference in results need not come from the actions. {advice}"
        )
        if trial.unlisted.size:
            reasons[-1] += " Take out of `balance` any column that came after the action."
    return reasons


def shortage(trial: Trial) -> list[str]:
    """Reasons that there are too few students to compare."""
    students, contexts = overlap(trial), len(trial.covariates(unlisted=True)[1])
    if sum(each > FEWEST_STUDENTS - 0.5 for each in students) < 2:
        counts = ", ".join(f"{name} has {each:.0f}" for name, each in zip(trial.actions, students, strict=True))
        return [
            f"too few students can be compared. Two actions need {FEWEST_STUDENTS} effective students each, with an "
            f"outcome and a chance of another action: {counts}."
        ]
    if trial.source == "estimated" and contexts * STUDENTS_PER_CONTEXT > trial.answered.students:
        return [f"{trial.answered.students} students are too few to allow for {contexts} context values."]
    return []
