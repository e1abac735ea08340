"""Ask the question that says the most about the other questions that the student was set."""

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array

# A policy is not told whether an asked question can also be a target, so that question's own error counts in part.
_OWN_WEIGHT = 0.5


class Default(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        return self.belief.expected_gain(student, questions, _OWN_WEIGHT)
