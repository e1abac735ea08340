"""CPT: Thompson sampling with a probit link."""

import numpy as np
from scipy.special import ndtr

from pipeline.bandits.policies._separate import MomentMatched
from pipeline.bandits.policy import Contexts, GaussianParams
from pipeline.compiled import Array


class Cpt(MomentMatched[GaussianParams]):
    Params = GaussianParams
    samples = True

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        # Only `context . weights` matters, so one number is drawn in place of each weight vector.
        mean, variance = self.project(runs, contexts)
        return np.asarray(ndtr(mean + np.sqrt(variance) * self.rng.standard_normal(mean.shape)) @ self.shares)
