"""Ask the question with the most Fisher information about general ability, as classical adaptive tests do."""

import numpy as np

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array


class MostInformative(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        return np.asarray(self.belief.curve(student, questions).information * self.bank.loadings[questions, 0] ** 2)
