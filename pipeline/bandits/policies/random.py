"""Every action with equal chance."""

import numpy as np

from pipeline.bandits.policy import Contexts, Policy
from pipeline.compiled import Array
from pipeline.config.params import Settings


class Random(Policy[Settings]):
    def start(self) -> None:
        """It believes nothing."""

    def scores(self, runs: Array, contexts: Contexts, left: float | None) -> Array:
        return np.zeros((len(runs), self.problem.actions))

    def learn(self, runs: Array, contexts: Contexts, actions: Array, answers: Array) -> None:
        """It learns nothing."""
