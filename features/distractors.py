"""Which wrong options a student picks: a model of the chosen option, and their habits among distractors."""

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import State
from pipeline.featurize.view import View, at
from pipeline.latent.choices import Trials, learn_keys, part_weights
from pipeline.latent.design import Design, Slot
from pipeline.latent.items import Items, ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.online import STEADY, run_filter
from pipeline.latent.subjects import question_weights


class Params(Settings):
    dimensions: int = Field(6, ge=1, le=32)
    """Dimensions shared by being right and by the choice among distractors."""
    sweeps: int = Field(12, ge=1, le=500)
    """Passes over the answers."""


def reads() -> list[str]:
    return ["option"]


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view, n_options = View(source), catalog.size("option")
    keys = learn_keys(source, catalog.size("question"))
    trials = Trials.of(view.question, view.correct, view.ints("option"), keys[view.question], n_options, np.arange(0))
    groups = part_weights(question_weights(catalog), n_options)
    settings = ItemSettings(params.dimensions, slopes=True, sweeps=params.sweeps)
    items = fit_items(view.student[trials.row], trials.item, trials.outcome, groups.shape[0], settings, groups)
    # One more question, at its prior, stands for every question first met at scoring time.
    items = items.with_new(part_weights(csr_array((1, len(catalog.parents))), n_options))
    return {"keys": np.append(keys, np.int8(-1)), "items": items.state()}


def transform(rows: pl.DataFrame, state: State, catalog: Catalog, protocol: str) -> pl.DataFrame:
    view, items, n_options = View(rows), Items(**state["items"]), catalog.size("option")
    question = np.minimum(view.question, len(state["keys"]) - 1)
    key, option = state["keys"][question], view.ints("option")
    trials = Trials.of(question, view.correct, option, key, n_options, view.wanted)
    logits = _logits(view, trials, items, protocol)[rows["wanted"].to_numpy()[trials.row]].reshape(-1, n_options + 1)
    usual = expit(items.easiness.reshape(-1, n_options + 1)[question])
    columns = {
        "choice_logit": logits[:, :-1],
        "joint_logit": logits[:, -1],
        "correct_option": np.where(key < 0, np.nan, key),
    }
    return view.frame(columns | _habits(view, option, key, usual, protocol))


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


def _habits(view: View, option: Array, key: Array, usual: Array, protocol: str) -> dict[str, Array]:
    """A liking for each letter, and for popular mistakes over rare ones, beyond what the questions explain."""
    letters = np.arange(usual.shape[1] - 1)
    is_key, picked = key[:, None] == letters, option[:, None] == letters
    shares = usual[:, :-1] * ~is_key + 1e-9
    shares /= shares.sum(axis=1, keepdims=True)
    wrong = ((view.correct == 0) & (option >= 0))[:, None]
    popularity = ((picked - shares) * shares).sum(axis=1, keepdims=True)
    sums = view.known(np.hstack([picked - shares, popularity, np.ones_like(popularity)]) * wrong, protocol)[view.wanted]
    liking = sums[:, :-2] / (sums[:, -1:] + 10)
    key_liking = at(
        liking.ravel(), np.where(key[view.wanted] < 0, -1, np.arange(len(liking)) * len(letters) + key[view.wanted])
    )
    return {
        "distractor_share": shares,
        "letter_liking": liking,
        "key_liking": key_liking,
        "popular_mistakes": sums[:, -2] / (sums[:, -1] + 5),
        "top_distractor_share": shares.max(axis=1),
    }
