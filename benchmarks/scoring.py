"""How quickly a loaded model scores one student's next ten questions, and a whole file.

python -m benchmarks.scoring PROJECT ROWS.csv
"""

import time
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import pipeline


def main(project: Path, rows: Path) -> None:
    model, table = pipeline.load(project), pl.read_csv(rows)

    def seconds(frame: pl.DataFrame) -> float:
        started = time.perf_counter()
        model.predict(frame)
        return time.perf_counter() - started

    questions = table["QuestionId"].unique().sort().head(10).to_frame()
    each = [seconds(questions.with_columns(UserId=student)) for student in table["UserId"].unique().sort().head(51)]
    middle, worst = np.percentile(each[1:], [50, 100]) * 1e3
    print(
        f"  next 10 questions: first call {each[0] * 1e3:.0f} ms, then median {middle:.1f} ms, slowest {worst:.1f} ms"
    )
    print(f"  {len(table):,} rows: {len(table) / seconds(table):,.0f} rows a second")


if __name__ == "__main__":
    cyclopts.run(main)
