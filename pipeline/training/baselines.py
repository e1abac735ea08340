"""What every model is set beside: each question's mean, a Rasch model, and each question's option shares."""

import numpy as np
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.data.log import load_log
from pipeline.data.split import HOLDOUT
from pipeline.engine.task import Context
from pipeline.featurize.tasks import load_blocks
from pipeline.featurize.view import View
from pipeline.latent.choices import label_shares
from pipeline.latent.design import Design, Slot
from pipeline.latent.items import ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.online import STEADY, run_filter

BASELINES = "baselines.npz"


def predict_holdout(context: Context) -> None:
    log = load_log(context.inputs["data"], ("student", "question", "step", "correct", "option"))
    blocks, n_questions = load_blocks(context), log.catalog.size("question")
    held, student = np.flatnonzero(blocks.described & (blocks.role == HOLDOUT)), log.answers["student"].to_numpy()
    theirs = (np.bincount(student[held], minlength=student[-1] + 1) > 0)[student]
    train, view = View(log.answers.filter(blocks.train)), View(log.answers.filter(theirs))
    holdout = np.cumsum(theirs, dtype=np.int32)[held] - 1
    question = view.question[holdout]
    found = {"question_mean": logit(label_shares(train.question, train.correct, n_questions, 2)[question, 1])}
    found["rasch"] = _rasch(train, view, None if blocks.forecast else blocks.train[theirs], n_questions, holdout)
    if "option" in train:
        shares = label_shares(train.question, train.ints("option"), n_questions, log.catalog.size("option"))
        found["option_shares"] = shares[question]
    np.savez(context.out / BASELINES, allow_pickle=False, **found)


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
