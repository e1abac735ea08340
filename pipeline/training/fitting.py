"""The one training loop, which every tier uses."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.files import read_json
from pipeline.training.examples import Examples
from pipeline.training.learners import Batch, Job, Predictor, adapter

_ABOUT = "about.json"
_FEWEST_EXAMPLES = 40


@dataclass(frozen=True)
class Learner:
    """What to fit. `settings` has the `learner`'s name and its parameters, as under `models` in stages.yaml."""

    settings: Mapping[str, Any]
    seed: int
    threads: int

    @property
    def kind(self) -> str:
        return str(self.settings["learner"])


@dataclass(frozen=True)
class Fitted:
    """A trained learner, held as its native `files`. With nothing to learn from it has none, and gives its start."""

    kind: str
    names: list[str]
    offset: str | None
    base: float
    threads: int
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    importance: Mapping[str, float] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, folder: Path, threads: int) -> "Fitted":
        about = read_json(folder / _ABOUT)
        fields = (about["learner"], about["inputs"], about["offset"], about["base"])
        return cls(*fields, threads, _read_files(folder), about.get("importance", {}))

    def save(self, folder: Path) -> None:
        about = {"learner": self.kind, "inputs": self.names, "offset": self.offset, "base": self.base}
        write_files({**self.files, _ABOUT: json.dumps(about | {"importance": self.importance}).encode()}, folder)

    @cached_property
    def predictor(self) -> Predictor | None:
        if not self.files:
            return None
        with TemporaryDirectory() as folder:
            write_files(self.files, Path(folder))
            predictor: Predictor = adapter(self.kind).load(Path(folder), self.threads)
        return predictor

    def start(self, examples: Examples) -> Array:
        return examples.logit(self.offset) if self.offset else np.full(len(examples), self.base, np.float32)

    def logits(self, examples: Examples) -> Array:
        start = self.start(examples)
        if not len(examples) or self.predictor is None:
            return start
        return examples.normalised((start + self.predictor(examples.matrix(self.names), start)).astype(np.float32))


def train(learner: Learner, examples: Examples, stop: Examples, names: Sequence[str], offset: str | None) -> Fitted:
    """Fit on the inputs `names` of `examples`, starting from the logit `offset` and stopping on `stop`."""
    base = float(logit((examples.y.sum() + 1) / (len(examples) + 2)))
    start = Fitted(learner.kind, list(names), offset, base, learner.threads, importance=dict.fromkeys(names, 0.0))
    batches = [Batch(part.matrix(names), part.y, start.start(part)) for part in (examples, stop)]
    if not _learnable(*batches):
        return start
    with TemporaryDirectory() as folder:
        importance = np.nan_to_num(_fit(learner, batches, Job(Path(folder), names, learner.seed, learner.threads)))
        shares = (importance / max(importance.sum(), 1e-30)).tolist()
        return replace(start, files=_read_files(Path(folder)), importance=dict(zip(names, shares, strict=True)))


def write_files(files: Mapping[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _read_files(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("[!.]*")) if path.is_file() and path.name != _ABOUT)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _learnable(train: Batch, stop: Batch) -> bool:
    if len(train.y) < _FEWEST_EXAMPLES or not len(stop.y) or train.y.min() == train.y.max():
        return False
    return any(np.fmin.reduce(column) < np.fmax.reduce(column) for column in train.x.T)


def _fit(learner: Learner, batches: list[Batch], job: Job) -> Array:
    module = adapter(learner.kind)
    params = module.Params.model_validate(
        {name: value for name, value in learner.settings.items() if name != "learner"}
    )
    try:
        return np.asarray(module.fit(*batches, params, job), np.float64)
    except Exception as error:
        if type(error).__name__ not in ("LightGBMError", "XGBoostError", "CatBoostError"):
            raise
        raise UserError(f"{learner.kind} could not train: {str(error).partition('Stack trace')[0].strip()}") from error
