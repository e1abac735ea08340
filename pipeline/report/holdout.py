"""The held-out rows of one run, and each model's metrics on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.intervals import Estimate, Resampler
from pipeline.training.metrics import estimates, losses

METRIC_NAMES = {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy", "calibration_error": "calibration error"}
TARGET_NAMES = {"correct": "whether the answer is right", "option": "which option is chosen"}
RASCH = "rasch"


@dataclass(frozen=True)
class Holdout:
    """`rows` is holdout.parquet, or part of it. Two with the same students, row by row, are resampled alike."""

    rows: pl.DataFrame

    @cached_property
    def resampler(self) -> Resampler:
        # Students who are copies of one another share a `unit`. Without one, a student's rows are adjacent.
        return Resampler.of((self.rows["unit"] if "unit" in self.rows else self.rows["student"].rle_id()).to_numpy())

    @cached_property
    def y(self) -> Array:
        return self.rows["correct"].to_numpy()

    def logits(self, model: str) -> Array:
        return self.rows[f"logit:{model}"].to_numpy()

    def chances(self, model: str) -> Array:
        return np.asarray(expit(self.logits(model).astype(np.float64)))

    def losses(self, model: str) -> Array:
        return losses(self.y, self.logits(model))

    def scores(self, target: str, model: str) -> dict[str, Estimate]:
        """The metrics that metrics.json has for this model, with their resamples."""
        return estimates(self.y, self.logits(model), self.resampler) if target == "correct" else self._options(model)

    def _options(self, model: str) -> dict[str, Estimate]:
        loss, hit = (self.rows[f"{name}:{model}"].to_numpy() for name in ("loss", "hit"))
        known = ~np.isnan(hit)
        resampler = self.resampler[known]
        return {"log_loss": resampler.mean(loss[known]), "accuracy": resampler.mean(hit[known])}
