"""The third tier: regressors on the meta-features, and the choice of what to serve."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.engine.task import Context
from pipeline.files import write_json
from pipeline.training.described import Described
from pipeline.training.examples import Examples, Target, latents_for
from pipeline.training.fitting import SCORE, save_logits, train
from pipeline.training.learners.linear import newton
from pipeline.training.metrics import log_loss, losses, mean_and_error
from pipeline.training.tiers import PARTS, bagged

CHOICE, AVERAGE, STACK = "choice.json", "average", "stack"
# To replace the latent model, a choice must beat it by this many standard errors, on at least this many examples.
_MARGIN, _FEWEST_EXAMPLES = 1.64, 200
# Calibration's slope and intercept have priors about "no change", with standard deviations of 0.05.
_CALIBRATION_PENALTIES = np.array([400.0, 400.0])


@dataclass(frozen=True)
class Choice:
    """What is served for one target: the logit `name`, times `slope`, plus `intercept`."""

    name: str
    slope: float
    intercept: float
    latents: list[str]
    tune_losses: dict[str, float]

    def calibrated(self, logits: Array) -> Array:
        return np.asarray(self.slope * logits + self.intercept, np.float32)


def stack_inputs(meta: Mapping[str, Array], latents: Mapping[str, Array], y: Array) -> Examples:
    """The regressors' examples. They start from `average`, the mean logit of the meta tier's models."""
    average = bagged([values for name, values in meta.items() if ":" not in name])
    table = pl.DataFrame(
        {**meta, **{name.removesuffix("@"): values for name, values in latents.items()}, AVERAGE: average}
    )
    return Examples(table, np.arange(len(table)), y=y)


def _load(context: Context, described: Described, target: Target, part: str) -> tuple[Examples, Array]:
    """One part's examples for the regressors, and each one's row."""
    latents = latents_for(target, described.stage_of)
    examples = described.examples(target, described.features(latents), described.positions(target, PARTS[part]))
    files = [
        folder / f"{target}_{part}.parquet" for alias, folder in context.inputs.items() if alias.startswith("meta/")
    ]
    meta = {column.name: column.to_numpy() for file in files for column in pl.read_parquet(file, glob=False)}
    return stack_inputs(meta, {name: examples.logit(name) for name in latents}, examples.y), examples.row


def fit_regressor(context: Context) -> None:
    described, target = Described(context.inputs), context.params["target"]
    parts = {part: _load(context, described, target, part)[0] for part in PARTS}
    fitting = parts.pop("train")
    names = [name for name in sorted(fitting.features.columns) if name != AVERAGE]
    save_logits(context, train(context, fitting, parts["tune"], names, AVERAGE), **parts)


def candidates(
    context: Context, described: Described, target: Target, part: str
) -> tuple[dict[str, Array], Array, Array]:
    """Every prediction that could be served, with each example's label and row."""
    examples, row = _load(context, described, target, part)
    logits = {column.name: column.to_numpy() for column in examples.features if ":" not in column.name}
    regressors = {
        f"{STACK}.{alias.rpartition('/')[2]}": np.load(folder / f"{part}.npy")
        for alias, folder in context.inputs.items()
        if alias.startswith(f"regressor/{target}/")
    }
    return logits | regressors | ({STACK: bagged(list(regressors.values()))} if regressors else {}), examples.y, row


def choose(context: Context) -> None:
    """Pick each target's prediction on the tune rows, which none of the candidates was fitted on, and calibrate it."""
    described, choices, total = Described(context.inputs), {}, 0.0
    for target, offset in context.params["offsets"].items():
        logits, y, row = candidates(context, described, target, "tune")
        latents = latents_for(target, described.stage_of)
        fallback = (described.offset(target, offset) or next(iter(latents), "")).removesuffix("@")
        name = best_of(logits, y, described.rows["student"].to_numpy()[row], fallback)
        slope, intercept = newton(logits[name][:, None], y, logits[name], _CALIBRATION_PENALTIES)
        choice = Choice(
            name,
            1 + float(slope[0]),
            intercept,
            latents,
            {name: log_loss(y, values) for name, values in logits.items()},
        )
        choices[target] = asdict(choice)
        # Weighted by rows, the two losses add up to about the log loss of the chosen option.
        share = len(np.unique(row)) if target == "correct" else len(row) / 2
        total += (
            log_loss(y, choice.calibrated(logits[name])) * share / len(described.positions("correct", PARTS["tune"]))
        )
    write_json(context.out / CHOICE, choices)
    write_json(context.out / SCORE, {"loss": total})


def best_of(logits: Mapping[str, Array], y: Array, student: Array, latent: str) -> str:
    """The lowest loss among the stack, the average and single models that tune can tell from the latent model."""
    if len(y) < _FEWEST_EXAMPLES:
        return latent or AVERAGE
    each = {name: losses(y, values) for name, values in logits.items() if not name.startswith(f"{STACK}.")}
    for name in sorted(each, key=lambda name: each[name].mean()):
        gain, error = mean_and_error(each[latent] - each[name], student) if latent else (1, 0)
        if gain > _MARGIN * error:
            return name
    return latent
