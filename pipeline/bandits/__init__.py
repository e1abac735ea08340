"""Choose each student's next learning action, and judge from a log whether the choices beat random ones.

>>> policy = make_policy(actions=2, questions=3, features=1, students=30)
>>> action = policy.choose([0.4])
>>> policy.update([0.4], action, [1, 0, None])
"""

from collections.abc import Sequence

import numpy as np

from pipeline.bandits.policies import Recipe, policy_names
from pipeline.bandits.policy import AnyPolicy, Contexts, Policy, Problem
from pipeline.bandits.replays import replay
from pipeline.bandits.trial import Trial
from pipeline.bandits.weighting import weighted
from pipeline.bandits.worlds import World, regrets

__all__ = [
    "Contexts",
    "Policy",
    "Recipe",
    "Trial",
    "World",
    "make_policy",
    "policy_names",
    "regrets",
    "replay",
    "weighted",
]


def make_policy(
    name: str = "default",
    *,
    actions: int,
    questions: int | Sequence[float],
    features: int,
    students: int | None = None,
    seed: int = 0,
    **params: object,
) -> AnyPolicy:
    """An untrained policy.

    Args:
        name: One of `policy_names()`.
        actions: How many learning actions there are.
        questions: How many follow-up questions there are, or the full credit of each.
        features: The length of a context. Its values should have about mean 0 and variance 1.
        students: The size of the class, if it is known.
        seed: Seeds draws and tie-breaks.
        params: The policy's own parameters.
    """
    credit = tuple(np.ravel(questions).tolist()) if np.ndim(questions) else (1.0,) * np.asarray(questions).item()
    return Recipe.of(name, params).build(Problem(actions, credit, features, students), seed=seed)
