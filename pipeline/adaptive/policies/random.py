"""Ask any question: the baseline."""

from pipeline.adaptive.policy import BeliefPolicy
from pipeline.compiled import Array


class Random(BeliefPolicy):
    def scores(self, student: int, questions: Array) -> Array:
        return self.rng.random(len(questions))
