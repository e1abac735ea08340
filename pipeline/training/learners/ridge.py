"""Ridge regression on the 0/1 label, scaled by the offset's variance so that its output is a logit."""

import numpy as np
from pydantic import Field
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.config.params import Settings
from pipeline.training.learners import Batch, Job, _dense

SPACE = {"alpha": {"low": 1.0, "high": 10_000.0, "log": True}}

load = _dense.load


class Params(Settings):
    alpha: float = Field(300, gt=0)
    """The L2 penalty on each weight."""


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> Array:
    from sklearn.linear_model import Ridge

    scaler, x = _dense.scaled(train)
    p = expit(train.offset)
    variance = np.maximum(p * (1 - p), 0.01)
    model = Ridge(params.alpha, solver="cholesky").fit(x, (train.y - p) / variance, sample_weight=variance)
    model.coef_[-1] += 1
    return _dense.save(job.folder, scaler, [model.coef_[:, None], np.array([model.intercept_])])
