"""Which wrong options a student picks: a model of the chosen option, and their habits among distractors."""

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array

from pipeline.features import Array, Catalog, Settings, State, View
from pipeline.latent.choices import Trials, part_weights
from pipeline.latent.design import Design, Slot
from pipeline.latent.items import Items, ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.online import STEADY, run_filter
from pipeline.latent.subjects import question_weights

from ._picks import Picks, fit_picks


class Params(Settings):
    dimensions: int = Field(6, ge=1, le=32)
    """Dimensions shared by being right and by the choice among distractors."""
    sweeps: int = Field(12, ge=1, le=500)
    """Passes over the answers."""


def reads() -> list[str]:
    return ["option"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view, n_options = View(source), catalog.size("option")
    picks = fit_picks(source, catalog)
    keys = picks["keys"]
    trials = Trials.of(view.question, view.correct, view.ints("option"), keys[view.question], n_options, np.arange(0))
    groups = part_weights(question_weights(catalog), n_options)
    settings = ItemSettings(params.dimensions, slopes=True, sweeps=params.sweeps)
    items = fit_items(view.student[trials.row], trials.item, trials.outcome, groups.shape[0], settings, groups)
    # One more question, at its prior, stands for every question first met at scoring time.
    items = items.with_new(part_weights(csr_array((1, len(catalog.parents))), n_options))
    return {"picks": picks, "items": items.state()}


def transform(
    rows: pl.DataFrame, state: State, catalog: Catalog, protocol: str, needed: set[str] | None
) -> pl.DataFrame:
    view, items, n_options = View(rows), Items(**state["items"]), catalog.size("option")
    picks = Picks.of(view, state["picks"])
    question = np.minimum(view.question, len(items.mean) // (n_options + 1) - 1)
    trials = Trials.of(question, view.correct, view.ints("option"), picks.key, n_options, view.wanted)
    logits = _logits(view, trials, items, protocol)[rows["wanted"].to_numpy()[trials.row]].reshape(-1, n_options + 1)
    columns = {
        "choice_logit": logits[:, :-1],
        "joint_logit": logits[:, -1],
        "correct_option": np.where(picks.key < 0, np.nan, picks.key),
        "distractor_share": picks.distractors,
        "top_distractor_share": picks.distractors[view.wanted].max(axis=1),
    }
    return view.frame(columns | _habits(view, picks, protocol), needed)


def _logits(view: View, trials: Trials, items: Items, protocol: str) -> Array:
    student = view.student[trials.row]
    if protocol == "completion":
        found = abilities(items, student, trials.item, trials.outcome)
        return predictive_logit(found.logit, found.variance)
    used, item = np.unique(trials.item, return_inverse=True)
    design, offset = Design.of([Slot(item, csr_array(items.loadings[used]))]), items.easiness[trials.item]
    shifts = run_filter(
        student, view.ints("step")[trials.row], np.zeros(len(student)), trials.outcome, offset, design, STEADY
    )
    return predictive_logit(offset + shifts.mean[:, 0], shifts.variance[:, 0] + items.spread[trials.item, 0])


def _habits(view: View, picks: Picks, protocol: str) -> dict[str, Array]:
    """The student's habits overall, within the quiz and, under forecast, lately."""
    sums = {"overall": view.known(picks.values, protocol)}
    if "quiz" in view:
        sums["quiz"] = view.known(picks.values, protocol, "quiz")
    if protocol == "forecast":
        sums["recent"] = view.earlier(picks.values, keep=0.8)
    habits = (picks.habits(scope, total[view.wanted]) for scope, total in sums.items())
    return {name: column for columns in habits for name, column in columns.items()}
