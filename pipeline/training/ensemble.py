"""One target's saved learners, from features to a calibrated logit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.compiled import Array
from pipeline.training.examples import Examples
from pipeline.training.fitting import Fitted
from pipeline.training.stacking import Choice, stack_inputs
from pipeline.training.tiers import bagged, meta_features


@dataclass(frozen=True)
class Ensemble:
    """`members` maps each meta stage to its models, and each of those to its folds."""

    choice: Choice
    members: Mapping[str, Mapping[str, list[Fitted]]]
    regressors: list[Fitted]

    @classmethod
    def load(cls, folder: Path, spec: Mapping[str, Any], threads: int) -> "Ensemble":
        def each(paths: list[str]) -> list[Fitted]:
            return [Fitted.load(folder / path, threads) for path in paths]

        members = {
            stage: {name: each(folds) for name, folds in models.items()} for stage, models in spec["members"].items()
        }
        return cls(Choice(**spec["choice"]), members, each(spec["regressors"]))

    def logits(self, examples: Examples) -> Array:
        latents = {name: examples.logit(name) for name in self.choice.latents}
        if not self.members:
            return self.choice.calibrated(
                next(values for name, values in latents.items() if name.removesuffix("@") == self.choice.name)
            )
        meta: dict[str, Array] = {}
        for stage, models in self.members.items():
            meta |= meta_features(
                stage, {name: bagged([fold.logits(examples) for fold in folds]) for name, folds in models.items()}
            )
        inputs = stack_inputs(meta, latents, examples.y)
        stacked = [regressor.logits(inputs) for regressor in self.regressors]
        return self.choice.calibrated(bagged(stacked) if stacked else inputs.column(self.choice.name))
