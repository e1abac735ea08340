"""Ability and difficulty, from an item response model and the student's own effects on top of it.

Under completion the effects are fitted to all of the student's visible answers. Under forecast an online filter
tracks them. `ability_logit` is the prediction, and `_expected` is the probability that residuals are taken from.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array
from scipy.special import expit

from pipeline.features import Array, Catalog, Layout, Settings, State, View, local_time
from pipeline.latent.design import Design, Slot, best_priors
from pipeline.latent.effects import Shifts, fit_effects
from pipeline.latent.items import Items, ItemSettings, abilities, predictive_logit
from pipeline.latent.online import run_filter
from pipeline.latent.subjects import tag_weights
from pipeline.latent.tracking import DYNAMICS, USUAL

from ._items import fit_questions, items_for

SHARED = True

_ITEM_ROWS = 2_000_000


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
    groups: list[str] = Field([], max_length=16)
    """Keys, such as a template, whose questions share a prior. Each should be constant within a question."""


def check(params: Params, layout: Layout) -> str | None:
    absent = [name for name in params.groups if name not in layout.columns]
    return f"`groups` names '{absent[0]}', which is not under `data.keys`." if absent else None


def provides(params: Params, layout: Layout) -> list[str]:
    names = ["ability_logit", "_expected", "_typical", "ability", "easiness", "easiness_variance", "slope"]
    if layout.protocol == "completion":
        names += ["ability_variance", "irt_logit"] if params.effects else ["ability_variance"]
    effects = _effect_names(params, layout.columns, layout.calendar, layout.protocol)
    return names + [f"{name}_{what}" for name in effects for what in ("effect", "variance")]


def calibrate(
    source: pl.DataFrame, params: Params, catalog: Catalog, protocol: str, questions: Mapping[str, Array]
) -> dict[str, float]:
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
    state = fit(source.filter(~scored & (draw < _ITEM_ROWS / len(source))), params, catalog, questions)
    rows, scored = source.filter(chosen), scored[chosen]
    truth = rows["correct"].to_numpy()[scored]
    if not forecast:
        rows = rows.with_columns(pl.when(pl.Series(~scored)).then(pl.col("correct")))
    answers = _Answers.of(rows, state, catalog, questions)
    model = _Effects(answers, params, catalog, None if forecast else answers.static()["irt_logit"])
    start = np.log(model.priors({}))
    found = np.exp(best_priors(lambda logs: model.logit(model.shifts(np.exp(logs)))[scored], truth, start, 6))
    return {
        f"{name}.{field}": float(value)
        for name, values in zip(model.names, found, strict=True)
        for field, value in zip(model.fields, values, strict=True)
    }


def fit(source: pl.DataFrame, params: Params, catalog: Catalog, questions: Mapping[str, Array]) -> State:
    view, settings = View(source), ItemSettings(params.dimensions, params.slopes, params.guessing, params.sweeps)
    return fit_questions(view, settings, params.groups, catalog, questions)


def transform(
    rows: pl.DataFrame,
    state: State,
    params: Params,
    catalog: Catalog,
    protocol: str,
    constants: dict[str, float],
    questions: Mapping[str, Array],
    needed: set[str] | None,
) -> pl.DataFrame:
    answers = _Answers.of(rows, state, catalog, questions)
    columns = answers.difficulty()
    if protocol == "completion":
        columns |= answers.static()
        if not params.effects:
            return answers.view.frame({"ability_logit": columns.pop("irt_logit"), **columns})
        if needed is not None and not needed & _from_effects():
            return answers.view.frame(columns, needed)
    model = _Effects(answers, params, catalog, columns.get("irt_logit"))
    shifts = model.shifts(model.priors(constants))
    columns["ability_logit"] = model.logit(shifts)
    for name, mean, variance in zip(model.names, shifts.mean.T, shifts.variance.T, strict=True):
        columns |= {f"{name}_effect": mean, f"{name}_variance": variance}
    if protocol == "forecast":
        columns |= {"_expected": expit(columns["ability_logit"]), "ability": shifts.mean.sum(axis=1)}
    return answers.view.frame(columns, needed)


def _from_effects() -> set[str]:
    return {"ability_logit", *(f"{name}_{what}" for name in USUAL for what in ("effect", "variance"))}


def _effect_names(params: Params, columns: Collection[str], calendar: bool, protocol: str) -> list[str]:
    forecast, own = protocol == "forecast", params.effects
    applies = {
        "overall": forecast,
        "traits": forecast and params.dimensions > 1,
        "repeat": own,
        "form": own and forecast,
        "subjects": own and "tags" in columns,
        "topic": own and ("tags" in columns or forecast),
        "quiz": own and "quiz" in columns,
        "day": own and calendar and not forecast,
    }
    return [name for name, used in applies.items() if used]


@dataclass(frozen=True)
class _Answers:
    """Rows beside the fitted items. Row `i` answers the item `item[i]`."""

    view: View
    items: Items
    item: Array

    @classmethod
    def of(cls, rows: pl.DataFrame, state: State, catalog: Catalog, questions: Mapping[str, Array]) -> "_Answers":
        view = View(rows)
        return cls(view, *items_for(view, state, catalog, questions))

    def difficulty(self) -> dict[str, Array]:
        items, item = self.items, self.item
        easiness, variance = items.easiness[item], items.spread[item, 0]
        typical = expit(predictive_logit(easiness, variance + 1, items.guess[item]))
        return {
            "easiness": easiness,
            "easiness_variance": variance,
            "slope": items.loadings[item, 0],
            "_typical": typical,
        }

    def static(self) -> dict[str, Array]:
        """The item model's prediction, from all of the student's visible answers."""
        found = abilities(self.items, self.view.student, self.item, self.view.correct)
        logit = predictive_logit(found.logit, found.variance, self.items.guess[self.item])
        ability = {"ability": found.mean[found.owner, 0], "ability_variance": found.variance}
        return {"irt_logit": logit, "_expected": expit(logit), **ability}


class _Effects:
    """The effects that bear on each row. They adjust the `static` logit or, with none, track ability online."""

    def __init__(self, answers: _Answers, params: Params, catalog: Catalog, static: Array | None) -> None:
        view, items, item = answers.view, answers.items, answers.item
        self.view, self.forecast = view, static is None
        protocol = "forecast" if self.forecast else "completion"
        self.names = _effect_names(params, view.rows.columns, catalog.calendar, protocol)
        self.fields = DYNAMICS if self.forecast else DYNAMICS[:1]
        self.design = Design.of([_slot(name, answers, catalog) for name in self.names])
        self.offset = predictive_logit(items.easiness, np.zeros(1), items.guess)[item] if static is None else static
        self.item_variance = items.spread[item, 0] if self.forecast else 0.0
        self.step, self.time = view.ints("step"), view.floats("time")

    def priors(self, constants: dict[str, float]) -> Array:
        """A row for each effect, and a column for each of `fields`."""
        return np.array(
            [
                [
                    constants.get(f"{name}.{field}", usual)
                    for field, usual in zip(self.fields, USUAL[name], strict=False)
                ]
                for name in self.names
            ]
        )

    def shifts(self, priors: Array) -> Shifts:
        student, correct = self.view.student, self.view.correct
        if self.forecast:
            return run_filter(student, self.step, self.time, correct, self.offset, self.design, priors)
        return fit_effects(student, correct, self.offset, self.design, priors.ravel())

    def logit(self, shifts: Shifts) -> Array:
        ones = np.ones(len(self.names))
        variance = self.item_variance + shifts.variance @ ones
        return np.asarray((self.offset + shifts.mean @ ones) / np.sqrt(1 + np.pi / 8 * variance))


def _slot(name: str, answers: _Answers, catalog: Catalog) -> Slot:
    """Which of the student's effects of one kind each row takes."""
    view, items = answers.view, answers.items
    slopes, traits = np.hsplit(items.loadings * (1 - items.guess[:, None]), [1])
    match name:
        case "overall" | "form":
            return Slot.shared(answers.item, slopes.ravel())
        case "traits":
            return Slot(answers.item, csr_array(traits))
        case "subjects":
            return Slot(view.ints("tags"), tag_weights(catalog))
        case "day":
            return Slot.one_each(*View(view.rows.select("student", day=local_time(catalog) // 86_400)).codes("day"))
    keys = {"repeat": "question", "topic": "tags" if "tags" in view else "question", "quiz": "quiz"}
    return Slot.one_each(*view.codes(keys[name]))
