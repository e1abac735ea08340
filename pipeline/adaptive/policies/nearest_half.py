"""Ask the question whose result is least certain."""

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array


class NearestHalf(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        return -abs(self.belief.curve(student, questions).chance - 0.5)
