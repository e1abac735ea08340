"""Logistic regression that shrinks towards the offset, by Newton's method."""

import numpy as np
from pydantic import Field
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.training.learners import Batch, Job, _dense

LIBRARIES = ("scipy.special",)
SPACE = {"penalty": {"low": 1.0, "high": 10_000.0, "log": True}}

load = _dense.load


class Params(Settings):
    penalty: float = Field(100, gt=0)
    """The L2 penalty on each weight."""


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    scaler, x = _dense.scaled(train)
    weights, bias = newton(x, train.y, train.offset, np.append(np.full(x.shape[1], params.penalty), 1.0))
    weights[-1] += 1
    return _dense.save(job.folder, scaler, [weights[:, None], np.array([bias])])


def newton(x: Array, y: Array, offset: Array, penalties: Array) -> tuple[Array, float]:
    """The weights and bias to add to `offset`. scikit-learn takes no offset. The last penalty is the bias's."""
    x = np.hstack([x, np.ones((len(x), 1), x.dtype)])
    weights = np.zeros(x.shape[1])
    for _ in range(25):
        p = expit(offset + x @ weights.astype(x.dtype))
        # The floor keeps a step from overshooting where the model is confidently wrong.
        rooted = x * np.sqrt(np.maximum(p * (1 - p), 0.02))[:, None]
        gradient = (y - p) @ x - penalties * weights
        step = np.linalg.solve(rooted.T @ rooted + np.diag(penalties + 1e-6 * len(x)), gradient)
        weights += step
        if gradient @ step < 1e-5 * len(x):
            break
    return weights[:-1], float(weights[-1])
