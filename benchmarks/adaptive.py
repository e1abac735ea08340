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
from pipeline.adaptive.session import Session
from pipeline.planning import run_project
from pipeline.presets._survey import InitRequest


def main(answers: Path, test: Path, /, *, questions: Path | None = None, network: bool = False) -> None:
    """Run the preset, then time the default policy and a live session.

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
