"""Learning and forgetting curves that all students share, with each student's own effects tracked on top of them.

`ability` lets every student start level and learn alike. Where first tries are far harder than later ones, or a pause
costs much, its surprises are mostly those curves. With the curves in the model, what is left is the student.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from pydantic import Field
from scipy.special import expit

from pipeline.features import Array, Catalog, Settings, View, at
from pipeline.latent.design import Design, Slot, best_priors
from pipeline.latent.effects import Shifts
from pipeline.latent.online import run_filter
from pipeline.latent.subjects import tag_weights
from pipeline.latent.tracking import DYNAMICS, USUAL

PROTOCOLS = ("forecast",)


class Params(Settings):
    calibration_rows: int = Field(30_000, ge=1)
    """Rows on which the curves and the effects' priors are fitted."""
    scopes: list[str] = Field([], max_length=3)
    """More keys that a student practises within, such as a template, or `_set` from `problem_sets`."""


def reads(params: Params) -> list[str]:
    return ["easiness", "easiness_variance", "slope", "_expected", *params.scopes]


def provides() -> list[str]:
    return ["practice_logit", "_practised"]


def calibrate(source: pl.DataFrame, params: Params, catalog: Catalog) -> dict[str, float]:
    draw = np.random.default_rng(0).random(catalog.size("student"))[source["student"].to_numpy()]
    rows = source.filter(draw < params.calibration_rows / max(len(source), 1)).head(2 * params.calibration_rows)
    if rows.is_empty():
        return {}
    # These answers helped to fit their own questions, which a new answer will not have. One Newton step undoes that.
    own = pl.col("easiness_variance") * (pl.col("correct") - pl.col("_expected"))
    model = _Model(View(rows.with_columns(pl.col("easiness") - own)), params, catalog)
    start = np.array(list(model.usual.values()))
    found = best_priors(lambda values: model.predict(values)[0], model.view.correct, start, steps=5)
    return dict(zip(model.usual, found.tolist(), strict=True))


def transform(
    rows: pl.DataFrame, params: Params, catalog: Catalog, constants: Mapping[str, float], needed: set[str] | None
) -> pl.DataFrame:
    model = _Model(View(rows), params, catalog)
    logit, shifts = model.predict(np.array([constants.get(name, usual) for name, usual in model.usual.items()]))
    effects = {f"practised({name})": mean for name, mean in zip(model.effects, shifts.mean.T, strict=True)}
    return model.view.frame({"practice_logit": logit, "_practised": expit(logit), **effects}, needed)


class _Model:
    """Its parameters are the weight of each curve, and then the logarithms of each effect's `DYNAMICS`."""

    def __init__(self, view: View, params: Params, catalog: Catalog) -> None:
        curves, slots = _curves(view, params.scopes), _slots(view, params.scopes, catalog)
        self.view, self.effects, self.design = view, list(slots), Design.of(list(slots.values()))
        self.curves, self.easiness = np.array(list(curves.values()), np.float32), view.floats("easiness")
        self.step, self.time, self.spread = view.ints("step"), view.floats("time"), view.floats("easiness_variance")
        self.usual = dict.fromkeys(curves, 0.0) | {
            f"{name}.{what}": float(np.log(usual))
            for name in slots
            for what, usual in zip(DYNAMICS, USUAL.get(name, USUAL["topic"]), strict=True)
        }

    def predict(self, values: Array) -> tuple[Array, Shifts]:
        weights, logs = np.split(values, [len(self.curves)])
        offset = self.easiness + np.einsum("c,cr->r", weights.astype(np.float32), self.curves)
        dynamics = np.exp(logs).reshape(-1, len(DYNAMICS))
        shifts = run_filter(self.view.student, self.step, self.time, self.view.correct, offset, self.design, dynamics)
        ones = np.ones(len(dynamics))
        return (offset + shifts.mean @ ones) / np.sqrt(1 + np.pi / 8 * (self.spread + shifts.variance @ ones)), shifts


def _curves(view: View, scopes: list[str]) -> dict[str, Array]:
    """Terms of the logit, from the student's earlier tries at the question, at its subjects and within each scope."""
    easiness, position = view.floats("easiness"), view.count_earlier()
    curves = {"start": np.ones(len(view)), "easiness": easiness, "answers": np.log1p(position) / 2}
    sign = (view.correct == 1) * 1.0 - (view.correct == 0)
    for key in (key for key in dict.fromkeys(["question", "tags", "quiz", *scopes]) if key in view):
        tries, last = view.count_earlier(key), view.previous(key)
        result, steps = at(sign, last, 0), np.log(np.maximum(position - at(position, last, np.inf), 1)) / 2
        own = {"tried": tries > 0, "tries": np.log1p(tries), "result": result, "result*steps": result * steps}
        own |= {"steps": steps, "tries*result": np.log1p(tries) * result}
        if key in ("question", "tags"):
            own |= {"tried*easiness": (tries > 0) * easiness, "tries*easiness": np.log1p(tries) * easiness}
            own |= {"tried_twice": tries > 1, **_spacing(view, key, last, sign, steps)}
        curves |= {f"{key}.{name}": values for name, values in own.items()}
    return curves


def _spacing(view: View, key: str, last: Array, sign: Array, steps: Array) -> dict[str, Array]:
    """The time since the `last` try, and how far apart earlier tries were: what is recalled after a gap stays."""
    time = view.floats("time")
    pause = np.nan_to_num(np.log1p(time - at(time, last))) / 5
    recalled, missed = np.log1p(view.earlier(np.column_stack([steps * (sign > 0), steps * (sign < 0)]), key)).T
    spacing = {"pause": pause, "result*pause": at(sign, last, 0) * pause, "pause_before": at(pause, last, 0)}
    return spacing | {"recalled": recalled, "missed": missed}


def _slots(view: View, scopes: list[str], catalog: Catalog) -> dict[str, Slot]:
    sloped = Slot.shared(np.arange(len(view)), view.floats("slope"))
    slots = {"overall": sloped, "form": sloped, "repeat": Slot.one_each(*view.codes("question"))}
    slots["topic"] = Slot.one_each(*view.codes("tags" if "tags" in view else "question"))
    if "tags" in view:
        slots["subjects"] = Slot(view.ints("tags"), tag_weights(catalog))
    return {key: Slot.one_each(*view.codes(key)) for key in [*scopes, "quiz"] if key in view} | slots
