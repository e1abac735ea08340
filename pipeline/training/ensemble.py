"""How the stack is put together. Training and scoring both come through here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.training.examples import Examples
from pipeline.training.fitting import Fitted

T = TypeVar("T")
Members: TypeAlias = Mapping[str, Mapping[str, T]]
"""Something for each model of each meta stage."""

AVERAGE, STACK = "average", "stack"
_SUMMARIES = ("mean", "std", "min", "max")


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


def bagged(logits: Sequence[Array]) -> Array:
    return np.asarray(np.mean(logits, axis=0), np.float32)


def model_name(stage: str, model: str) -> str:
    return f"{stage}.{model}"


def latent_name(latent: str) -> str:
    return latent.removesuffix("@")


@dataclass(frozen=True)
class MetaFeatures:
    """The logits of the second tier's models, and of the latent models, on some examples."""

    members: Members[Array]
    latents: Mapping[str, Array]

    @classmethod
    def of(cls, members: Members[Array], latents: Sequence[str], examples: Examples) -> "MetaFeatures":
        ordered = {stage: dict(sorted(models.items())) for stage, models in sorted(members.items())}
        return cls(ordered, {latent_name(name): examples.logit(name) for name in latents})

    @property
    def models(self) -> dict[str, Array]:
        return {
            model_name(stage, name): each for stage, models in self.members.items() for name, each in models.items()
        }

    def candidates(self, regressors: Mapping[str, Array]) -> dict[str, Array]:
        """Every prediction that could be served, given the regressors' logits."""
        found = {**self.models, **self.latents}
        if self.members:
            found[AVERAGE] = bagged(list(self.models.values()))
        stacked = {model_name(STACK, name): logits for name, logits in sorted(regressors.items())}
        return found | stacked | ({STACK: bagged(list(stacked.values()))} if stacked else {})

    def examples(self, y: Array) -> Examples:
        """What the regressors learn from: each candidate, and summaries of each stage. They start from `average`."""
        columns = self.candidates({})
        for stage, models in self.members.items():
            table = np.stack(list(models.values()))
            columns |= {f"{stage}:{name}": getattr(table, name)(axis=0) for name in _SUMMARIES}
        return Examples(pl.DataFrame(columns), np.arange(len(columns[AVERAGE])), y=y)


@dataclass(frozen=True)
class Ensemble:
    """One target's served learners, from features to a calibrated logit. Each member is a list of folds."""

    choice: Choice
    members: Members[Sequence[Fitted]]
    regressors: Mapping[str, Fitted]

    @classmethod
    def serving(
        cls, choice: Choice, members: Members[Sequence[Fitted]], regressors: Mapping[str, Fitted]
    ) -> "Ensemble":
        """Only the learners that the choice needs."""
        kept = {
            stage: {
                name: each for name, each in models.items() if choice.name in (STACK, AVERAGE, model_name(stage, name))
            }
            for stage, models in members.items()
        }
        return cls(
            choice, {stage: each for stage, each in kept.items() if each}, regressors if choice.name == STACK else {}
        )

    @property
    def folds(self) -> Iterator[Fitted]:
        return (fold for models in self.members.values() for folds in models.values() for fold in folds)

    @property
    def latents(self) -> list[str]:
        return [name for name in self.choice.latents if self.regressors or latent_name(name) == self.choice.name]

    @property
    def inputs(self) -> set[str]:
        """The features that it reads."""
        return {*self.latents, *(name for fold in self.folds for name in (*fold.names, fold.offset) if name)}

    def logits(self, examples: Examples) -> Array:
        members = {
            stage: {name: bagged([fold.logits(examples) for fold in folds]) for name, folds in models.items()}
            for stage, models in self.members.items()
        }
        meta, stacked = MetaFeatures.of(members, self.latents, examples), {}
        if self.regressors:
            inputs = meta.examples(examples.y)
            stacked = {name: regressor.logits(inputs) for name, regressor in self.regressors.items()}
        return self.choice.calibrated(meta.candidates(stacked)[self.choice.name])
