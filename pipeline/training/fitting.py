"""The one training loop, which every tier uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.engine.task import Context
from pipeline.errors import UserError
from pipeline.files import read_json, write_json
from pipeline.training.examples import Examples
from pipeline.training.learners import Batch, Job, Predictor, adapter
from pipeline.training.metrics import log_loss

MODEL, SCORE = "model", "score.json"
_FEWEST_EXAMPLES = 40


@dataclass(frozen=True)
class Fitted:
    """A trained learner. With nothing to learn from it has no `predictor`, and gives its starting logit."""

    names: list[str]
    offset: str | None
    base: float
    predictor: Predictor | None

    @classmethod
    def load(cls, folder: Path, threads: int) -> "Fitted":
        about = read_json(folder / "about.json")
        predictor = adapter(about["learner"]).load(folder, threads) if about["trained"] else None
        return cls(about["inputs"], about["offset"], about["base"], predictor)

    def start(self, examples: Examples) -> Array:
        return examples.logit(self.offset) if self.offset else np.full(len(examples), self.base, np.float32)

    def logits(self, examples: Examples) -> Array:
        start = self.start(examples)
        if self.predictor is None or not len(examples):
            return start
        return examples.normalised((start + self.predictor(examples.matrix(self.names), start)).astype(np.float32))


def train(context: Context, examples: Examples, stop: Examples, names: Sequence[str], offset: str | None) -> Fitted:
    """Fit the task's `model` on `examples`, stopping on `stop`. Save it, and return what loads from there."""
    spec: Mapping[str, Any] = context.params["model"]
    folder, base = context.out / MODEL, float(logit((examples.y.sum() + 1) / (len(examples) + 2)))
    folder.mkdir()
    untrained = Fitted(list(names), offset, base, None)
    batches = [Batch(part.matrix(names), part.y, untrained.start(part)) for part in (examples, stop)]
    importance = (
        _fit(spec, batches, Job(folder, names, context.params["seed"], context.threads))
        if _learnable(*batches)
        else None
    )
    about = {
        "learner": spec["learner"],
        "inputs": list(names),
        "offset": offset,
        "base": base,
        "trained": importance is not None,
    }
    write_json(folder / "about.json", about)
    shares = (
        np.zeros(len(names)) if importance is None else np.nan_to_num(importance) / max(np.nansum(importance), 1e-30)
    )
    write_json(context.out / "importance.json", dict(zip(names, shares.tolist(), strict=True)))
    return Fitted.load(folder, context.threads)


def save_logits(context: Context, fitted: Fitted, **parts: Examples) -> None:
    """Write each part's logits, and the `tune` loss that sweeps prune on."""
    for name, examples in parts.items():
        logits = fitted.logits(examples)
        np.save(context.out / f"{name}.npy", logits)
        if name == "tune":
            write_json(context.out / SCORE, {"loss": log_loss(examples.y, logits)})


def _learnable(train: Batch, stop: Batch) -> bool:
    if len(train.y) < _FEWEST_EXAMPLES or not len(stop.y) or train.y.min() == train.y.max():
        return False
    return any(np.fmin.reduce(column) < np.fmax.reduce(column) for column in train.x.T)


def _fit(spec: Mapping[str, Any], batches: list[Batch], job: Job) -> Array:
    learner = adapter(spec["learner"])
    params = learner.Params.model_validate({name: value for name, value in spec.items() if name != "learner"})
    try:
        return np.asarray(learner.fit(*batches, params, job), np.float64)
    except Exception as error:
        if type(error).__name__ not in ("LightGBMError", "XGBoostError", "CatBoostError"):
            raise
        raise UserError(
            f"{spec['learner']} could not train: {str(error).partition('Stack trace')[0].strip()}"
        ) from error
