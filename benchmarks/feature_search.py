"""Sweeps that search for features.

python -m benchmarks.feature_search screening
python -m benchmarks.feature_search planted [--timeout 10m] [--trials N] [--preset default] [--protocol forecast]
python -m benchmarks.feature_search gain ANSWERS TEST [--timeout 20m] [--preset default] [--questions FILE]
"""

import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks._measuring import chalkboost
from pipeline.files import read_json
from pipeline.training.screening import Residuals, real_keys, screen_keys

app = cyclopts.App()
_KEYS = [f"key{number}" for number in range(10)]


@app.command
def screening(answers: int = 100_000, keys: int = 1000) -> None:
    """Time the screening of simulated columns with 2 to 5,000 values, one pair of which matters."""
    random, levels = np.random.default_rng(0), np.geomspace(2, 5000, 20).astype(int)
    columns = {
        f"c{size:04}_{at}": random.integers(size, size=answers, dtype=np.int32) for at, size in enumerate(levels)
    }
    one, other = list(columns)[4:6]
    logits, shifts = random.normal(size=answers), random.normal(0, 0.3, levels[4:6])[columns[one], columns[other]]
    residuals = Residuals(columns, (random.random(answers) < expit(logits + shifts)).astype(np.int8), logits)
    tune, started = np.arange(answers) % 9 == 0, time.process_time()
    screened = screen_keys(residuals[~tune], columns, lambda key: True, keys)
    found = [each.key for each in real_keys(residuals, tune, screened)]
    print(f"{len(screened):,} keys on {answers:,} answers: {time.process_time() - started:.1f} s of CPU")
    print(f"Planted {(one, other)}, found {found}")


def _log(strength: float, students: int = 600, questions: int = 200, each: int = 80) -> pl.DataFrame:
    """Rasch answers with ten random keys. `key3` and `key7` shift the logit together, and neither does alone."""
    random = np.random.default_rng(0)
    student, question = (
        np.arange(students).repeat(each),
        random.random((students, questions)).argsort()[:, :each].ravel(),
    )
    keys = {name: random.integers(12, size=len(student)) for name in _KEYS}
    shifts = random.normal(0, strength, (12, 12))
    shifts = shifts - shifts.mean(axis=0) - shifts.mean(axis=1, keepdims=True) + shifts.mean()
    logits = random.normal(0.5, 1, students)[student] + random.normal(size=questions)[question]
    correct = random.random(len(student)) < expit(logits + shifts[keys["key3"], keys["key7"]])
    return pl.DataFrame({"student": student, "question": question, "correct": correct.astype(int), **keys})


@app.command
def planted(timeout: str = "10m", trials: int = 1000, preset: str = "default", protocol: str = "completion") -> None:
    """Sweep a simulated log with an interaction between two of ten declared keys, and the same log without it."""
    for strength in (0.5, 0.0):
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            _log(strength).write_csv(root / "answers.csv")
            chalkboost("init", root, "--answers", root / "answers.csv", "--preset", preset, "--protocol", protocol)
            declared = ["--set", f"data.keys=[{', '.join(_KEYS)}]", "--set", "data.signals=[]"]
            chalkboost("sweep", root / "stages.yaml", "--timeout", timeout, "--trials", trials, *declared, show=True)
            print(f"\nWith shifts of {strength}, added: {read_json(root / 'outputs/sweep/summary.json')['added']}\n")


@app.command
def gain(
    answers: Path, test: Path, timeout: str = "20m", preset: str = "default", questions: Path | None = None
) -> None:
    """Score a labelled test file under forecast, with the preset and with what a sweep makes of it."""
    with tempfile.TemporaryDirectory() as folder:
        root, files = Path(folder), {"--answers": answers, "--test": test, "--questions": questions}
        given = [part for flag, path in files.items() if path for part in (flag, path.resolve())]
        chalkboost("init", root, *given, "--preset", preset, "--protocol", "forecast")
        chalkboost("sweep", root / "stages.yaml", "--timeout", timeout, show=True)
        for config in ("stages.yaml", "best.yaml"):
            chalkboost("run", root / config)
            print(config, read_json(root / "outputs/metrics.json")["test"])


if __name__ == "__main__":
    app()
