"""Accuracy and speed of the adaptive testing policies, on real test students."""

import tempfile
import time
from pathlib import Path

import numpy as np
from cyclopts import run

from pipeline import presets
from pipeline.adaptive.bank import BANK, Bank
from pipeline.adaptive.evaluate import Exam, evaluate
from pipeline.adaptive.policies.default import Default
from pipeline.adaptive.rules import Rules
from pipeline.adaptive.session import Session
from pipeline.adaptive.simulation import simulate_tests, sit
from pipeline.adaptive.usage import Usage
from pipeline.compiled import Array
from pipeline.latent.belief import Belief
from pipeline.latent.links import Curve
from pipeline.planning import run_project
from pipeline.presets._survey import InitRequest


def main(answers: Path, test: Path, /, *, questions: Path | None = None, network: bool = False) -> None:
    """Run the preset, time the default policy and a live session, and measure what a limit on exposure costs.

    Args:
        answers: The training students' answers.
        test: The test students' answers and masks.
        questions: A table of each question's subjects.
        network: Train the challenge's winning network too, which takes minutes.
    """
    with tempfile.TemporaryDirectory() as name:
        config = Path(name) / "stages.yaml"
        request = InitRequest(config.parent, answers, test, questions, preset="adaptive")
        config.write_text(presets.render(request), encoding="utf-8")
        folder = run_project(config, ["adaptive.policies.network={}"] * network).artifacts["adaptive/exam"]
        exam, bank = Exam.load(folder / "exam.npz"), Bank.load(folder / BANK)
    tested, start = bank.select(exam.questions.tolist()), time.perf_counter()
    evaluate(lambda seed: Default(tested, {}, seed), exam, "hidden", 10)
    print(f"\nThe default policy on {len(exam.masks)} masks: {time.perf_counter() - start:.1f} s")
    median, slow = 1000 * np.quantile([step for seed in range(20) for step in live_steps(bank, seed)], [0.5, 0.99])
    print(f"A live step on {len(bank)} questions: median {median:.2f} ms, 99th percentile {slow:.2f} ms")
    for limit in (None, 0.2):
        found = simulate_tests(bank, Rules(length=20, exposure=limit), 300, 0)
        print(
            f"Exposure limit {limit}: 300 simulated tests of 20 use {found['questions_used']} questions, the most "
            f"exposed {found['most_exposed']:.3f}, ability error {found['ability_error']:.3f}, accuracy "
            f"{simulated_accuracy(bank, limit):.4f}. On real students: {replayed_accuracy(tested, exam, limit):.4f}"
        )


def accuracy_after(session: Session, right: Array, targets: Array) -> Array:
    """Whether each target is predicted right, once the test is over."""
    bank, signs = session.bank, np.zeros((1, len(right)), int)
    belief = Belief(bank.model, 1)
    for question, result in sit(session, right).answers.items():
        belief.absorb(np.zeros(1, int), np.array([bank.places[question]]), np.array([result]))
        signs[0, bank.places[question]] = 1 if result else -1
    return np.asarray((belief.likely_right(signs)[0] == right)[targets])


def simulated_accuracy(bank: Bank, limit: float | None) -> float:
    """On a fresh answer to every question, after tests of 20."""
    rng, bank, model, hits = np.random.default_rng(0), bank.sharing(Usage()), bank.model, []
    for student in rng.normal(size=(300, model.loadings.shape[1])):
        chance = Curve.at(model.easiness + model.loadings @ student, 0, model.guess).chance
        right = rng.random(len(bank)) < chance
        agrees = accuracy_after(Session(bank, length=20, exposure=limit), right, np.arange(len(bank)))
        hits.append(np.where(agrees == right, chance, 1 - chance).mean())
    return float(np.mean(hits))


def replayed_accuracy(bank: Bank, exam: Exam, limit: float | None, masks: int = 3) -> float:
    """On hidden targets, after live tests of 10 from each student's other questions."""
    answers, hits = exam.answers, []
    for mask in exam.masks[:masks]:
        bank = bank.sharing(Usage())
        for rows in np.split(np.arange(len(mask)), np.flatnonzero(np.diff(answers.student)) + 1):
            question, right = answers.question[rows], np.zeros(len(bank), bool)
            right[question] = answers.correct[rows]
            session = Session(bank, questions=bank.questions[question[~mask[rows]]], length=10, exposure=limit)
            hits.append(accuracy_after(session, right, question[mask[rows]]))
    return float(np.concatenate(hits).mean())


def live_steps(bank: Bank, seed: int) -> list[float]:
    """Seconds to choose a question, record its answer and estimate ability."""
    session, rng, steps = Session(bank, length=20), np.random.default_rng(seed), []
    start = time.perf_counter()
    while (question := session.next_question()) is not None:
        session.record(question, rng.random() < 0.55)
        session.ability()
        steps.append(time.perf_counter() - start)
        start += steps[-1]
    return steps


if __name__ == "__main__":
    run(main)
