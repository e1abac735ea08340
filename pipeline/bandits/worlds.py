"""Simulated classes, in which every action's effect on every student is known."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtr

from pipeline.bandits.policies import Recipe
from pipeline.bandits.policy import Contexts, Problem, Seed
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.config.params import Settings

Parts: TypeAlias = tuple[float, float, float, float]

_DRAWN_BYTES = 2**27
_MAX_CLASS_BYTES = 2**30

# The variances of the global, question, action and question x action parts: of each slope, then of the intercept.
VARIANCES: dict[str, tuple[Parts, Parts]] = {
    "independent": ((0, 0, 0, 1), (0, 0, 0, 0)),
    "related": ((0.1, 0.1, 0.08, 0.02), (0.2, 0.25, 0.08, 0.02)),
    "main_effect": ((0.1, 0.1, 0.01, 0.005), (0.2, 0.25, 0.25, 0.02)),
    "noisy": ((0, 0, 0, 1), (0, 0, 0, 0)),
    "no_effect": ((0.1, 0.1, 0, 0), (0.2, 0.25, 0, 0)),
}


class World(Settings):
    """How simulated classes are drawn."""

    world: Literal["independent", "related", "main_effect", "noisy", "no_effect"] = "related"
    """How the effects of actions on questions are tied together."""
    students: int = Field(57, ge=2, le=100_000)
    actions: int = Field(4, ge=2, le=50)
    questions: int = Field(6, ge=1, le=200)
    concepts: int = Field(3, ge=1, le=50)
    """The length of a context."""
    noise: float | None = Field(None, ge=0, le=100)
    """The typical standard deviation of the error in measuring a context: 1 in the noisy world, otherwise 0."""
    missing: float = Field(0.0, ge=0, lt=1)
    """The share of follow-up answers that are not given."""

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.class_bytes > _MAX_CLASS_BYTES:
            raise ValueError("This class would take over 1 GB. Use fewer students, actions, questions or concepts")
        return self

    @property
    def class_bytes(self) -> int:
        return 16 * self.students * (self.actions * self.questions + self.concepts**2)

    @property
    def problem(self) -> Problem:
        return Problem(self.actions, (1.0,) * self.questions, self.concepts, self.students)

    def weights(self, rng: np.random.Generator) -> Array:
        """One truth, as (actions, questions, concepts + 1) with the intercept last."""
        slopes, intercepts = VARIANCES[self.world]
        shapes = [(1, 1), (1, self.questions), (self.actions, 1), (self.actions, self.questions)]
        total = np.zeros((*shapes[-1], self.concepts + 1))
        for shape, slope, intercept in zip(shapes, slopes, intercepts, strict=True):
            total += rng.normal(0, np.sqrt([slope] * self.concepts + [intercept]), (*shape, self.concepts + 1))
        return total

    def enrol(self, weights: Array, rng: np.random.Generator) -> "SimulatedClass":
        """A class of new students under the truth `weights`."""
        count = self.students
        knowledge = rng.standard_normal((count, self.concepts))
        noise = float(self.world == "noisy") if self.noise is None else self.noise
        # Some students are measured far better than others, which is what U-CPT can use.
        error = noise * rng.uniform(0, 2, (count, 1))
        reading = knowledge + error * rng.standard_normal(knowledge.shape)
        contexts = Contexts(reading / (1 + error**2), (error**2 / (1 + error**2))[..., None] * np.eye(self.concepts))
        chance = ndtr(np.einsum("aqk,nk->naq", weights[..., :-1], knowledge) + weights[..., -1])
        luck, skipped = rng.random((2, count, 1, self.questions))
        return SimulatedClass(contexts, chance.mean(axis=2), np.where(skipped < self.missing, np.nan, luck < chance))

    def log(self, weights: Array, rng: np.random.Generator) -> Trial:
        """A class that is given actions uniformly at random."""
        simulated = self.enrol(weights, rng)
        action = rng.integers(self.actions, size=self.students)
        answers = simulated.answers[np.arange(self.students), action]
        names = [f"action {at + 1}" for at in range(self.actions)]
        return Trial.of(simulated.contexts, action, answers, np.full(self.students, 1 / self.actions), names=names)


@dataclass(frozen=True)
class SimulatedClass:
    """Simulated students: their measured `contexts`, and their expected `credit` and `answers` under every action."""

    contexts: Contexts
    credit: Array
    answers: Array

    @classmethod
    def joined(cls, classes: list["SimulatedClass"]) -> "SimulatedClass":
        fields = ((one.contexts.mean, one.contexts.covariance, one.credit, one.answers) for one in classes)
        mean, covariance, credit, answers = map(np.concatenate, zip(*fields, strict=True))
        return cls(Contexts(mean, covariance), credit, answers)


def regrets(recipe: Recipe, world: World, classes: int, seed: Seed = 0) -> Array:
    """Teach `classes` classes, each with its own truth. Returns (classes, students) of expected credit forgone.

    The classes depend on the seed alone, so policies can be compared class by class.
    """
    policy_rng, *class_rngs = np.random.default_rng(seed).spawn(classes + 1)
    lost = np.empty((classes, world.students))
    for batch, policy in recipe.batches(world.problem, classes, policy_rng, most=_DRAWN_BYTES // world.class_bytes):
        simulated = SimulatedClass.joined([world.enrol(world.weights(rng), rng) for rng in class_rngs[batch]])
        contexts, runs = policy.prepare(simulated.contexts), np.arange(policy.runs)
        for turn in range(world.students):
            rows = runs * world.students + turn
            actions = policy.pick(runs, contexts[rows], world.students - turn - 1)
            policy.learn(runs, contexts[rows], actions, simulated.answers[rows, actions])
            lost[batch, turn] = simulated.credit[rows].max(axis=1) - simulated.credit[rows, actions]
    return lost
