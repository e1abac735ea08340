"""A multilayer perceptron. Labels are noisy, so a running average of its weights is what is scored and saved."""

import numpy as np
from pydantic import Field, PositiveInt

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.training.learners import Batch, Job, _dense
from pipeline.training.metrics import log_loss

LIBRARIES = ("sklearn.neural_network",)
SPACE = {"alpha": {"low": 1e-3, "high": 3.0, "log": True}, "learning_rate": {"low": 5e-4, "high": 1e-2, "log": True}}

load = _dense.load

_STEPS_A_CHUNK, _AVERAGING = 32, 0.15


class Params(Settings):
    hidden: list[PositiveInt] = Field([96, 32], min_length=1)
    """The width of each hidden layer."""
    alpha: float = Field(0.3, ge=0)
    """The L2 penalty."""
    learning_rate: float = Field(0.003, gt=0)
    batch_size: int = Field(512, ge=1)
    epochs: int = Field(20, ge=1)
    """The most passes over the rows."""
    patience: int = Field(2, ge=1)
    """Stop after this many passes that do not improve the tune loss."""


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    from sklearn.neural_network import MLPClassifier

    scaler, x = _dense.scaled(train)
    watched, random = scaler(stop.x, stop.offset), np.random.default_rng(job.seed)
    size = min(params.batch_size, len(x) // 8 + 1)
    network = MLPClassifier(
        params.hidden,
        alpha=params.alpha,
        batch_size=size,
        learning_rate_init=params.learning_rate,
        shuffle=False,
        random_state=job.seed,
    )
    average: list[Array] = []
    best, lowest, waited = average, np.inf, 0
    for _ in range(params.epochs):
        for chunk in np.array_split(random.permutation(len(x)), max(len(x) // (size * _STEPS_A_CHUNK), 1)):
            network.partial_fit(x[chunk], train.y[chunk], classes=[0, 1])
            layers = [layer for pair in zip(network.coefs_, network.intercepts_, strict=True) for layer in pair]
            _flush(layers)
            average = [old + _AVERAGING * (new - old) for old, new in zip(average or layers, layers, strict=True)]
        loss = log_loss(stop.y, _dense.forward(watched, average))
        waited = 0 if loss < lowest - 2e-5 else waited + 1
        best, lowest = (average, loss) if loss < lowest else (best, lowest)
        if waited == params.patience:
            break
    return _dense.save(job.folder, scaler, best)


def _flush(layers: list[Array]) -> None:
    """Weight decay drives dead units' weights towards denormal numbers, on which arithmetic is very slow."""
    for layer in layers:
        layer[np.abs(layer) < 1e-10] = 1e-10
