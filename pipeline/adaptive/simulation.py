"""Live tests of simulated students, whose true abilities are known."""

from typing import Any

import numpy as np

from pipeline.adaptive.bank import Bank
from pipeline.adaptive.rules import Rules
from pipeline.adaptive.session import Session
from pipeline.adaptive.usage import Usage
from pipeline.compiled import Array
from pipeline.latent.links import Curve


def sit(session: Session, right: Array) -> Session:
    """Finish a test. `right` has the student's result on each question of the bank."""
    while (question := session.next_question()) is not None:
        session.record(question, bool(right[session.bank.places[question]]))
    return session


def simulate_tests(bank: Bank, rules: Rules, tests: int, seed: int) -> dict[str, Any]:
    """Ability error, length and exposure, for students drawn from the bank's model. Real counts are not touched."""
    rng, bank, model = np.random.default_rng(seed), bank.sharing(Usage()), bank.model
    shown, rows = np.zeros(len(bank)), []
    for student in rng.normal(size=(tests, model.loadings.shape[1])):
        right = rng.random(len(bank)) < Curve.at(model.easiness + model.loadings @ student, 0, model.guess).chance
        session = sit(Session(bank, **rules.model_dump()), right)
        shown[[bank.places[question] for question in session.answers]] += 1
        ability, cut = session.ability(), rules.cut or 0
        agrees = (session.chance_above(cut) > 0.5) == (student[0] > cut)
        rows.append((ability.mean - student[0], ability.error, session.answered, agrees))
    miss, error, length, agrees = np.array(rows).T
    return {
        "tests": tests,
        "ability_error": float(np.sqrt(np.mean(miss**2))),
        "stated_error": float(np.sqrt(np.mean(error**2))),
        "mean_length": float(length.mean()),
        "longest": int(length.max()),
        "most_exposed": float(shown.max() / tests),
        "questions_used": int(np.count_nonzero(shown)),
        "right_decisions": None if rules.cut is None else float(agrees.mean()),
        "exposure": (np.sort(shown[shown > 0])[::-1] / tests).round(4).tolist(),
    }
