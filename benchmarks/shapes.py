"""The default preset's features on awkward logs, beside an ordinary log with as many answers. All are simulated.

python -m benchmarks.shapes WORK_FOLDER
"""

from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

from benchmarks._measuring import cold_run

ANSWERS = 750_000


def logs() -> dict[str, pl.DataFrame]:
    random, row = np.random.default_rng(0), np.arange(ANSWERS)
    plain = pl.DataFrame({"user_id": row // 150, "item_id": random.integers(0, 5_000, ANSWERS), "position": row})
    plain = plain.with_columns(
        correct=random.integers(0, 2, ANSWERS), skill_id=(pl.col("item_id") % 300).cast(pl.String)
    )
    many = pl.when(pl.col("item_id") % 50 == 0).then(pl.lit(";".join(map(str, range(200))))).otherwise("skill_id")
    return {
        "ordinary": plain,
        "one student with 100,000 answers": plain.with_columns(user_id=np.maximum(row - 100_000, 0) // 150),
        "500,000 questions seen once or twice": plain.with_columns(item_id=random.permutation(row % 500_000)),
        "200 subjects on 2% of questions": plain.with_columns(skill_id=many),
    }


def main(work: Path) -> None:
    for name, log in logs().items():
        log.write_csv(work / "shape.csv")
        for protocol in ("completion", "forecast"):
            options = ("--answers", work / "shape.csv", "--protocol", protocol)
            cost = cold_run(work / "shape", *options, overrides=("split.max_rows=100000",), stages=("columns",))
            print(f"  {name:<40}{protocol:<12}{cost}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
