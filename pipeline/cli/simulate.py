"""`simulate`: write a made-up log."""

from pathlib import Path


def main(
    dir: Path,
    /,
    *,
    answers: int = 100_000,
    seed: int = 0,
    order_effect: float = 0.5,
    signals: bool = False,
    text: bool = False,
) -> None:
    """Write a seeded, simulated log in the Eedi folder layout, with test.csv and the truth behind it.

    Args:
        dir: The folder to write to. No file in it is replaced.
        answers: How many training answers, from 600. At 15,900,000 the log has the challenge's shape.
        seed: The same seed gives the same files.
        order_effect: How much a wrong answer raises the log odds of the same misconception in the next question.
        signals: Add each answer's response time and hints.
        text: Add each question's wording, which hints at its difficulty.
    """
    from pipeline.data.simulate import simulate

    made = simulate(answers, seed, order_effect, signals=signals, text=text)
    made.write(dir)
    print(
        f"Simulated {made.train.height:,} answers and {made.test.height:,} test rows, "
        f"from {made.students.height:,} students on {made.questions.height:,} questions, in {dir}"
    )
