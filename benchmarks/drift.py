"""`evaluate`'s false alarms on stable logs, and its alarms on planted drift. All the logs are simulated.

    python -m benchmarks.drift [--logs 100]

Each log has a model of its own, from the `fast` preset. Half are forecasts for further students, and half are
completions of further answers. Their sizes run from a class of 30 to 300 students.
"""

import warnings
from collections import Counter

import cyclopts
import numpy as np
import polars as pl
from scipy.special import expit

import pipeline
from pipeline.compiled import Array
from pipeline.errors import DataWarning

_QUESTIONS, _EACH = 60, 40


def verdicts(seed: int) -> dict[str, str]:
    random, forecast = np.random.default_rng(seed), seed % 2 == 0
    students = 2 * (30, 60, 120, 300)[seed // 2 % 4]
    student = np.repeat(np.arange(students), _EACH)
    question = np.concatenate([random.permutation(_QUESTIONS)[:_EACH] for _ in range(students)])
    logit = random.normal(size=students)[student] + random.normal(0.4, 1, _QUESTIONS)[question]
    later = student >= students // 2 if forecast else random.random(len(student)) < 0.3

    def log(logits: Array, questions: Array = question) -> pl.DataFrame:
        correct = (random.random(len(student)) < expit(logits)).astype(int)
        rows = pl.DataFrame({"user_id": student, "item_id": questions, "correct": correct})
        return rows.with_columns(timestamp=1_700_000_000 + 60 * pl.int_range(pl.len())) if forecast else rows

    model = pipeline.fit(log(logit).filter(~later), preset="fast")
    futures = {
        "stable": log(logit),
        "every question a logit harder": log(logit - 1),
        "a sixth of the keys reversed": log(np.where(question % 6 == 0, -logit, logit)),
        "half of the questions new": log(logit, question + _QUESTIONS * (question % 2)),
    }
    return {name: model.evaluate(rows.filter(later)).verdict for name, rows in futures.items()}


def main(logs: int = 100, first_seed: int = 100) -> None:
    found = [verdicts(seed) for seed in range(first_seed, first_seed + logs)]
    for name in found[0]:
        print(f"{name}: {dict(Counter(each[name] for each in found))}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    cyclopts.run(main)
