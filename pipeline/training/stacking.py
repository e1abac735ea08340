"""The third tier: regressors on the meta-features, and the choice of what to serve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from pipeline.compiled import Array
from pipeline.intervals import mean_and_error
from pipeline.training.dataset import PARTS, Dataset
from pipeline.training.ensemble import AVERAGE, STACK, Choice, Members, MetaFeatures, latent_name, model_name
from pipeline.training.examples import Examples, Target, latents_for
from pipeline.training.fitting import Learner, train
from pipeline.training.learners.linear import newton
from pipeline.training.metrics import log_loss, losses
from pipeline.training.tiers import Logits, Trained

T = TypeVar("T")
R = TypeVar("R")
# "Surely" is by this many standard errors. With fewer than enough examples, the learners' stopping on those same rows
# flatters them, so they must surely beat the latent model. With fewer than the fewest, they never replace it.
_MARGIN, _FEWEST_EXAMPLES, _ENOUGH_EXAMPLES = 1.64, 200, 2_000
# A single model is several times cheaper to score, so its log loss may be this much above the stack's.
_AS_GOOD = 2e-4
# Calibration's slope and intercept have priors about "no change", with standard deviations of 0.05.
_CALIBRATION_PENALTIES = np.array([400.0, 400.0])


def each_model(members: Members[T], convert: Callable[[T], R]) -> dict[str, dict[str, R]]:
    return {stage: {name: convert(each) for name, each in models.items()} for stage, models in members.items()}


@dataclass(frozen=True)
class Stack:
    """One target's second tier, and the `regressors` that have been fitted on it."""

    dataset: Dataset
    target: Target
    members: Members[Logits]
    regressors: Mapping[str, Logits]

    @property
    def latents(self) -> list[str]:
        return latents_for(self.target, self.dataset.stage_of)

    def meta_features(self, part: str) -> tuple[MetaFeatures, Examples]:
        dataset = self.dataset
        examples = dataset.examples(self.target, dataset.features(self.latents), dataset.positions(self.target, part))
        return MetaFeatures.of(each_model(self.members, lambda each: each[part]), self.latents, examples), examples

    def regressed(self, part: str) -> dict[str, Array]:
        return {name: logits[part] for name, logits in self.regressors.items()}

    def candidates(self, part: str) -> tuple[dict[str, Array], Examples]:
        """Every prediction that could be served, on tune or the holdout."""
        meta, examples = self.meta_features(part)
        return meta.candidates(self.regressed(part)), examples

    @cached_property
    def _on_tune(self) -> tuple[dict[str, Array], Examples]:
        return self.candidates("tune")

    def fit_regressor(self, learner: Learner) -> Trained:
        parts = {part: meta.examples(examples.y) for part in PARTS for meta, examples in [self.meta_features(part)]}
        names = [name for name in sorted(parts["train"].features.columns) if name != AVERAGE]
        fitted = train(learner, parts.pop("train"), parts["tune"], names, AVERAGE)
        return Trained(fitted, {part: fitted.logits(examples) for part, examples in parts.items()})

    def choose(self, offset: str | None) -> Choice:
        """Pick a prediction on the tune rows, which none of the candidates was fitted on, and calibrate it."""
        logits, tune = self._on_tune
        latent = latent_name(self.dataset.offset(self.target, offset) or next(iter(self.latents), ""))
        parts = {model_name(STACK, name) for name in self.regressors}
        whole = {name: values for name, values in logits.items() if name not in parts}
        name = best_of(whole, tune.y, self.dataset.rows["unit"].to_numpy()[tune.row], latent)
        slope, intercept = newton(logits[name][:, None], tune.y, logits[name], _CALIBRATION_PENALTIES)
        each = {name: log_loss(tune.y, values) for name, values in logits.items()}
        return Choice(name, 1 + float(slope[0]), intercept, self.latents, each)

    def tune_loss(self, choice: Choice) -> float:
        """The served loss for each tune row. Those of the two targets add up to about that of the chosen option."""
        logits, tune = self._on_tune
        share = len(tune) / (1 if self.target == "correct" else 2) / len(self.dataset.positions("correct", "tune"))
        return log_loss(tune.y, choice.calibrated(logits[choice.name])) * share


def best_of(logits: Mapping[str, Array], y: Array, student: Array, latent: str) -> str:
    """The stack, unless a single model is surely as good, or the tune rows show nothing to beat the latent model.

    The lowest of a dozen close losses is mostly luck, so that alone does not earn a model its place.
    """
    if len(y) < _FEWEST_EXAMPLES:
        return latent or AVERAGE
    each, whole = {name: losses(y, values) for name, values in logits.items()}, STACK if STACK in logits else AVERAGE

    def surely_under(name: str, other: str, allowance: float = 0) -> bool:
        excess, error = mean_and_error(each[name] - each[other], student)
        return excess + _MARGIN * error < allowance

    singles = sorted(each.keys() - {STACK, AVERAGE}, key=lambda name: (each[name].mean(), name))
    ahead = latent and len(y) >= _ENOUGH_EXAMPLES and each[whole].mean() + _AS_GOOD < each[latent].mean()
    if latent and not ahead and not any(surely_under(name, latent) for name in each):
        return latent
    return next((name for name in singles if surely_under(name, whole, _AS_GOOD)), whole)
