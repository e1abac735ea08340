"""How often the verdict names a winner on simulated logs, with and without a true effect."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
from cyclopts import run
from scipy.special import expit

from pipeline.bandits import Recipe, Trial
from pipeline.bandits.estimates import Json
from pipeline.bandits.evaluation import EvaluationSettings, evaluate
from pipeline.bandits.verdict import judge
from pipeline.compiled import Array

Effect: TypeAlias = Literal["none", "main", "by context"]

# The chance of the first action, from the contexts. The first context and its square also raise the outcome.
RULES: dict[str, Callable[[Array], Array]] = {
    "slightly by context": lambda x: expit(0.3 * x[:, 0]),
    "strongly by context": lambda x: expit(1.5 * x[:, 0]),
    "by a cut-off": lambda x: 1.0 * (x[:, 0] > 0),
    "by a context's square": lambda x: expit(0.4 * (x[:, 0] ** 2 - 1)),
    "by context, logged": lambda x: 0.1 + 0.8 * expit(2 * x[:, 0]),
    "one in five": lambda x: np.full(len(x), 0.2),
}
DESIGNS = ("randomised", "four actions", "scores", *RULES, "failures left blank", "three adaptive rounds")


def simulate(design: str, students: int, effect: Effect, seed: int) -> Trial:
    """An effect is 1 on the logit scale: for everyone, or with the sign of the second context."""
    rng, rounds = np.random.default_rng([seed, students]), 3 if design == "three adaptive rounds" else 1
    x, actions = rng.standard_normal((students, 3)), 4 if design == "four actions" else 2
    level = x[:, 0] + 0.5 * (x[:, 0] ** 2 - 1) + rng.standard_normal(students) * (rounds > 1)
    gain = {"none": 0.0, "main": 1.0, "by context": 2 * np.sign(x[:, 1])}[effect]
    first = RULES[design](x) if design in RULES else np.full(students, 1 / actions)
    given, results, chances = [], [], []
    for _ in range(rounds):
        action = np.where(rng.random(students) < first, 0, rng.integers(1, actions, students))
        logit = level + gain * ((action == 0) - 0.5) + rng.logistic(size=students)
        given.append(action)
        results.append(np.clip(0.5 + logit / 12, 0, 1) if design == "scores" else 1.0 * (logit > 0))
        chances.append(np.where(action == 0, first, (1 - first) / (actions - 1)))
        first = np.full(students, 0.9 if (results[-1] - 0.5) @ (action - 0.5) < 0 else 0.1)
    action, answers = np.concatenate(given), np.concatenate(results)
    if design == "failures left blank":
        answers[(action == 0) & (answers == 0) & (rng.random(students) < 0.5)] = np.nan
    known = design not in RULES or design.endswith("logged")
    round, student = np.indices((rounds, students)).reshape(2, -1)
    return Trial.of(
        x[student],
        action,
        answers,
        np.concatenate(chances) if known else None,
        within=None if known else round,
        names=list("abcd"[:actions]),
        student=student,
        round=round,
    )


def verdict(trial: Trial, policies: bool = True) -> Json:
    settings = EvaluationSettings(replay=False)
    return judge(trial, {"default": evaluate(trial, Recipe.of("default"), settings)} if policies else {})


def claims(found: Json) -> tuple[bool, bool, bool]:
    """Whether an action is called better, personalising is said to help, and the verdict is withheld."""
    helps = bool(found["personalising"] and found["personalising"]["helps"])
    return any(pair["clear"] for pair in found["differences"]), helps, bool(found["doubts"])


def main(
    logs: int = 1000, with_policy: int = 100, students: tuple[int, ...] = (30, 200), effect: Effect = "none"
) -> None:
    """The first `with_policy` logs also judge the default policy, which takes most of the time."""
    print("design, students, an action is named, personalising is named, no verdict")
    for design in DESIGNS:
        for size in students:
            trials = (simulate(design, size, effect, seed) for seed in range(logs))
            found = np.array([claims(verdict(trial, at < with_policy)) for at, trial in enumerate(trials)])
            named, helps, withheld = found[:, 0].mean(), found[:with_policy, 1].mean(), found[:, 2].mean()
            print(f"{design}, {size}, {named:.1%}, {helps:.1%}, {withheld:.1%}", flush=True)


if __name__ == "__main__":
    run(main)
