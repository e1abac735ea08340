"""Ask the question with the most Fisher information about general ability, as classical adaptive tests do."""

import numpy as np

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array


class MostInformative(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        slope = self.bank.model.loadings[questions, 0]
        return np.asarray(self.belief.curve(student, questions).information * slope**2)
