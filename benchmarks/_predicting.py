"""Time `predict` in whichever release runs this file. It imports only what every release has.

python -P _predicting.py PROJECT TEST.csv NEXT.parquet THREADS TIMES.json
"""

import json
import sys
import time
import warnings
from pathlib import Path
from statistics import median

import polars as pl

import pipeline

_ENOUGH_SECONDS = 3


def _timed(model: "pipeline.Model", rows: pl.DataFrame) -> tuple[float, float]:
    """CPU and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    model.predict(rows)
    return time.process_time() - cpu, time.perf_counter() - wall


def main(project: str, test: str, upcoming: str, threads: str, output: str) -> None:
    """The first column of NEXT.parquet is the student. Each student is scored once, after two that do not count."""
    warnings.simplefilter("ignore")
    model, rows = pipeline.load(project, int(threads)), pl.read_csv(test, infer_schema_length=None)
    model.predict(rows.head(2_000))
    batches = [_timed(model, rows)]
    while len(batches) < 5 and sum(wall for _, wall in batches) < _ENOUGH_SECONDS:
        batches.append(_timed(model, rows))
    students = pl.read_parquet(upcoming)
    singles = [_timed(model, each) for each in students.partition_by(students.columns[0])][2:]
    times = {"batch scoring": batches, "next 10 questions": singles}
    medians = {name: list(map(median, zip(*each, strict=True))) for name, each in times.items()}
    Path(output).write_text(json.dumps(medians), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
