"""`simulate`: write a made-up log."""

from pathlib import Path


def main(dir: Path, /, *, answers: int = 100_000, seed: int = 0, order_effect: float = 0.5) -> None:
    """Write a seeded, simulated log in the Eedi folder layout, with test.csv and the truth behind it.

    Args:
        dir: The folder to write to. No file in it is replaced.
        answers: How many training answers, from 600. At 15,900,000 the log has the challenge's shape.
        seed: The same seed gives the same files.
        order_effect: How much a wrong answer raises the log odds of the same misconception in the next question.
    """
    from pipeline.data.simulate import simulate

    made = simulate(answers, seed, order_effect)
    made.write(dir)
    print(
        f"Simulated {made.train.height:,} answers and {made.test.height:,} test rows, "
        f"from {made.students.height:,} students on {made.questions.height:,} questions, in {dir}"
    )
