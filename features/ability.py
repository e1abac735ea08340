"""Ability and difficulty, from an item response model and the student's own effects on top of it.

Under completion the effects are fitted to all of the student's visible answers. Under forecast an online filter
tracks them. `ability_logit` is the prediction, and `_expected` is the probability that residuals are taken from.
"""

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.data.catalog import Catalog
from pipeline.featurize.family import State
from pipeline.featurize.view import View
from pipeline.latent.design import Design, Slot, best_priors
from pipeline.latent.effects import Shifts, fit_effects
from pipeline.latent.items import Items, ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.online import run_filter
from pipeline.latent.subjects import question_weights, tag_weights

SHARED = True

# Where the search for each effect's prior starts: variance, fading by step and by time, drift, and gain from practice.
_START = {
    "overall": (0.8, 0.001, 0.003, 0.002, 0.003),
    "traits": (0.7, 0.002, 0.003, 0.002, 0.001),
    "form": (0.2, 0.2, 0.5, 0.003, 0.003),
    "subjects": (0.2, 0.002, 0.01, 0.003, 0.03),
    "topic": (0.2, 0.05, 0.1, 0.01, 0.03),
    "repeat": (0.2, 0.01, 0.03, 0.01, 0.1),
    "quiz": (0.1, 0.003, 0.03, 0.003, 0.003),
    "day": (0.1, 0.003, 0.03, 0.003, 0.003),
}
_ITEM_ROWS = 2_000_000
_DYNAMICS = ("variance", "step_fading", "time_fading", "drift", "gain")


class Params(Settings):
    slopes: bool = True
    """Give each question its own slope (2PL). Without this, and with one dimension, it is the Rasch model."""
    guessing: bool = False
    """Give each question a floor that guessing reaches."""
    dimensions: int = Field(1, ge=1, le=32)
    """Dimensions of ability. Loadings take their priors from the subject tree."""
    sweeps: int = Field(12, ge=1, le=500)
    """Passes over the answers."""
    effects: bool = True
    """Add the student's own effects by subject, quiz, day and repeated question, and under forecast, recent form."""
    calibration_rows: int = Field(40_000, ge=0)
    """Rows on which the effects' priors are fitted. With 0 they keep general-purpose values."""


def provides() -> list[str]:
    return ["ability_logit", "_expected", "_typical", "easiness", "ability"]


def calibrate(source: pl.DataFrame, params: Params, catalog: Catalog, protocol: str) -> dict[str, float]:
    """Fit the effects' priors on some students' answers, with questions fitted on other answers."""
    forecast, student = protocol == "forecast", source["student"].to_numpy()
    if not params.calibration_rows or not (forecast or params.effects):
        return {}
    draw = np.random.default_rng(0).random(catalog.size("student"))[student]
    chosen = draw < min(params.calibration_rows / len(source), 0.3 if forecast else 1.0)
    chosen &= np.cumsum(chosen) <= 2 * params.calibration_rows
    if not chosen.any():
        return {}
    scored = chosen if forecast else chosen & (np.random.default_rng(1).random(len(source)) < 0.25)
    state = fit(source.filter(~scored & (draw < _ITEM_ROWS / len(source))), params, catalog)
    (view, items), scored = _with_items(source.filter(chosen), state, catalog), scored[chosen]
    truth = view.correct[scored]
    if not forecast:
        view.correct[scored] = -1
    model = _Effects(view, items, params, catalog, None if forecast else _static(view, items)["irt_logit"])
    logs = best_priors(
        lambda logs: model.logit(model.shifts(np.exp(logs)))[scored], truth, np.log(model.priors({})), 15
    )
    return {
        f"{name}.{what}": float(value)
        for name, row in zip(model.names, np.exp(logs), strict=True)
        for what, value in zip(_DYNAMICS, row, strict=False)
    }


def fit(source: pl.DataFrame, params: Params, catalog: Catalog) -> State:
    view, settings = View(source), ItemSettings(params.dimensions, params.slopes, params.guessing, params.sweeps)
    items = fit_items(
        view.student, view.question, view.correct, catalog.size("question"), settings, question_weights(catalog)
    )
    return items.state()


def transform(
    rows: pl.DataFrame,
    state: State,
    params: Params,
    catalog: Catalog,
    protocol: str,
    constants: dict[str, float],
    needed: set[str] | None,
) -> pl.DataFrame:
    view, items = _with_items(rows, state, catalog)
    easiness, spread = items.easiness[view.question], items.spread[view.question, 0]
    columns = {"easiness": easiness, "easiness_variance": spread, "slope": items.loadings[view.question, 0]}
    columns["_typical"] = expit(predictive_logit(easiness, spread + 1, items.guess[view.question]))
    if protocol == "completion":
        columns |= _static(view, items)
        if not params.effects or (needed is not None and "ability_logit" not in needed):
            return view.frame({"ability_logit": columns.pop("irt_logit"), **columns})
    model = _Effects(view, items, params, catalog, columns.get("irt_logit"))
    shifts = model.shifts(model.priors(constants))
    columns["ability_logit"] = model.logit(shifts)
    for slot, name in enumerate(model.names):
        columns |= {f"{name}_effect": shifts.mean[:, slot], f"{name}_variance": shifts.variance[:, slot]}
    if protocol == "forecast":
        columns |= {"_expected": expit(columns["ability_logit"]), "ability": shifts.mean.sum(axis=1)}
    return view.frame(columns)


def _static(view: View, items: Items) -> dict[str, Array]:
    found = abilities(items, view.student, view.question, view.correct)
    logit = predictive_logit(found.logit, found.variance, items.guess[view.question])
    ability = {"ability": found.mean[found.owner, 0], "ability_variance": found.variance}
    return {"irt_logit": logit, "_expected": expit(logit), **ability}


def _with_items(rows: pl.DataFrame, state: State, catalog: Catalog) -> tuple[View, Items]:
    """A question first met at scoring time stands in `View.question` as the prior item of its row's subject list."""
    view, items = View(rows), Items(**state)
    if (unseen := view.question >= len(items.mean)).any():
        lists = tag_weights(catalog)
        view.question[unseen] = len(items.mean) + view.ints("tags")[unseen] % lists.shape[0]
        items = items.with_new(lists)
    return view, items


class _Effects:
    """The effects that bear on each row. They adjust the `static` logit or, with none, track ability online."""

    def __init__(self, view: View, items: Items, params: Params, catalog: Catalog, static: Array | None) -> None:
        self.view, self.forecast = view, static is None
        loadings, slots = items.loadings * (1 - items.guess[:, None]), {}
        if self.forecast:
            slots["overall"] = Slot.shared(view.question, loadings[:, 0])
        if self.forecast and params.dimensions > 1:
            slots["traits"] = Slot(view.question, csr_array(loadings[:, 1:]))
        if params.effects:
            slots |= self._own_slots(catalog, loadings[:, 0])
        self.names, self.design = list(slots), Design.of(list(slots.values()))
        self.offset = (
            predictive_logit(items.easiness, np.zeros(1), items.guess)[view.question] if static is None else static
        )
        self.spread = items.spread[view.question, 0] * self.forecast
        self.step, self.time = view.ints("step"), view.floats("time")

    def _own_slots(self, catalog: Catalog, slopes: Array) -> dict[str, Slot]:
        view = self.view
        slots = {"repeat": Slot.one_each(*view.codes("question"))}
        if self.forecast:
            slots["form"] = Slot.shared(view.question, slopes)
        if "tags" in view:
            slots["subjects"] = Slot(view.ints("tags"), tag_weights(catalog))
        if "tags" in view or self.forecast:
            slots["topic"] = Slot.one_each(*view.codes("tags" if "tags" in view else "question"))
        if "quiz" in view:
            slots["quiz"] = Slot.one_each(*view.codes("quiz"))
        if catalog.calendar and not self.forecast:
            slots["day"] = Slot.one_each(*View(view.rows.select("student", day=pl.col("time") // 86_400)).codes("day"))
        return slots

    def priors(self, constants: dict[str, float]) -> Array:
        table = [
            [constants.get(f"{name}.{what}", usual) for what, usual in zip(_DYNAMICS, _START[name], strict=True)]
            for name in self.names
        ]
        return np.array(table)[:, : None if self.forecast else 1]

    def shifts(self, priors: Array) -> Shifts:
        student, correct = self.view.student, self.view.correct
        if self.forecast:
            return run_filter(student, self.step, self.time, correct, self.offset, self.design, priors)
        return fit_effects(student, correct, self.offset, self.design, priors[:, 0])

    def logit(self, shifts: Shifts) -> Array:
        ones = np.ones(len(self.names))
        return np.asarray(
            (self.offset + shifts.mean @ ones) / np.sqrt(1 + np.pi / 8 * (self.spread + shifts.variance @ ones))
        )
