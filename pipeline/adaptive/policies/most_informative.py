"""Ask the question with the most Fisher information about general ability, as classical adaptive tests do."""

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array


class MostInformative(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        return self.belief.curve(student, questions).information * self.bank.loadings[questions, 0] ** 2
