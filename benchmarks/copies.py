"""The cost of the split with its search for copies, and how many planted copies it finds, on simulated answers.

python -m benchmarks.copies [--answers 15900000] [--share 0.7]
"""

import time

import cyclopts
import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.data.catalog import Catalog
from pipeline.data.log import Log
from pipeline.data.split import SplitSettings, split_log

_QUIZ, _QUIZZES_A_STUDENT, _CLASS, _PLANTED = 10, 13, 25, 200


def planted(size: int, share: float) -> Log:
    """The challenge's shape: classes sit quizzes. The last students each hold a `share` of an early one's answers."""
    random, each = np.random.default_rng(0), _QUIZ * _QUIZZES_A_STUDENT
    students, quizzes = size // each, max(size // 5760, 4 * _QUIZZES_A_STUDENT)
    sat = np.stack([random.choice(quizzes, _QUIZZES_A_STUDENT, replace=False) for _ in range(students // _CLASS + 1)])
    question = (sat[np.arange(students) // _CLASS, :, None] * _QUIZ + np.arange(_QUIZ)).astype(np.int32).ravel()
    student = np.arange(students, dtype=np.int32).repeat(each)
    chance = expit(random.normal(0.7, 1, students)[student] + random.normal(size=quizzes * _QUIZ)[question])
    correct = (random.random(len(student)) < chance).astype(np.int8)
    answers = pl.DataFrame({"student": student, "question": question, "correct": correct})
    copies = answers.head(_PLANTED * each).sample(fraction=share, shuffle=True, seed=0)
    answers = pl.concat([answers, copies.with_columns(pl.col("student") + students).sort("student")], rechunk=True)
    counts = {"student": students + _PLANTED, "question": quizzes * _QUIZ}
    ids = {name: pl.Series(np.arange(count)).cast(pl.String) for name, count in counts.items()}
    nothing = np.empty(0, np.int32)
    return Log(answers, Catalog(ids, nothing, nothing, nothing, nothing, pl.Series([], dtype=pl.String), False))


def main(answers: int = 15_900_000, share: float = 0.7) -> None:
    split_log(planted(50_000, share), SplitSettings(), "completion")  # compiles the kernels
    log = planted(answers, share)
    wall, cpu = time.perf_counter(), time.process_time()
    unit = split_log(log, SplitSettings(), "completion").frame["unit"]
    print(f"{len(unit):,} answers: {time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU")
    merged = log.answers.select("student", unit).filter(pl.col("student") != pl.col("unit")).unique()
    right = (merged["student"] - merged["unit"] == log.catalog.size("student") - _PLANTED).sum()
    print(f"Found {right} of {_PLANTED} planted copies, and {len(merged) - right} others")


if __name__ == "__main__":
    cyclopts.run(main)
