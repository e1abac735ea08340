"""What every model is set beside: each question's mean, a Rasch model, and each question's option shares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.data.log import Log
from pipeline.featurize.view import View
from pipeline.latent.choices import label_shares
from pipeline.latent.design import Design, Slot
from pipeline.latent.items import ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.online import STEADY, run_filter

COLUMNS = ("student", "question", "step", "correct", "option")


@dataclass(frozen=True)
class Baselines:
    """Each baseline's logit of a right answer, and the share of each option: none, if the log has no options."""

    logits: dict[str, Array]
    option_shares: Array


def predict_baselines(log: Log, train: Array, rows: Array, protocol: str) -> Baselines:
    """Fit on the answers that the mask `train` marks, and predict those at the positions `rows`."""
    answers, catalog = log.answers.select(name for name in COLUMNS if name in log.answers), log.catalog
    student, n_questions = answers["student"].to_numpy(), catalog.size("question")
    theirs = (np.bincount(student[rows], minlength=student[-1] + 1) > 0)[student]
    fitting, view = View(answers.filter(train)), View(answers.filter(theirs))
    places = np.cumsum(theirs, dtype=np.int32)[rows] - 1
    question, shares = view.question[places], np.empty((len(rows), 0))
    logits = {
        "question_mean": logit(label_shares(fitting.question, fitting.correct, n_questions, 2)[question, 1]),
        "rasch": _rasch(fitting, view, None if protocol == "forecast" else train[theirs], n_questions, places),
    }
    if "option" in fitting:
        shares = label_shares(fitting.question, fitting.ints("option"), n_questions, catalog.size("option"))[question]
    return Baselines(logits, shares)


def _rasch(train: View, view: View, visible: Array | None, n_questions: int, rows: Array) -> Array:
    """Logits of `rows`. Abilities come from the `visible` answers or, with None, from each row's earlier ones."""
    items = fit_items(train.student, train.question, train.correct, n_questions, ItemSettings(sweeps=5))
    if visible is not None:
        found = abilities(items, view.student, view.question, np.where(visible, view.correct, np.int8(-1)))
        return predictive_logit(found.logit[rows], found.variance[rows])
    design, offset = Design.of([Slot.shared(view.question, items.loadings[:, 0])]), items.easiness[view.question]
    shifts = run_filter(view.student, view.ints("step"), view.floats("time"), view.correct, offset, design, STEADY)
    variance = shifts.variance[rows, 0] + items.spread[view.question[rows], 0]
    return predictive_logit(offset[rows] + shifts.mean[rows, 0], variance)
