"""Mastery as a forecast of a student's next answer in the subject.

    python -m benchmarks.mastery PROJECT TEST.csv

TEST.csv holds students that PROJECT was not trained on, in order, under `user_id`, `item_id`, `skill_id` (one a row)
and `correct`. For each of a sample of its answers, mastery is asked for with the student's earlier answers as history.
Only the public API is used, so any release can be measured. mastery_bkt.py scores pyBKT on the same sample.
"""

from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import pipeline


def main(project: Path, test: Path, sample: int = 3_000) -> None:
    model, rows = pipeline.load(project), pl.read_csv(test, infer_schema=False).with_row_index("at")
    asked = rows[np.sort(np.random.default_rng(0).choice(len(rows), sample, replace=False))]
    chances = []
    for part in asked.iter_slices(250):
        cases = part.select("user_id", "skill_id", until="at", case=pl.format("case {}", "at"))
        history = rows.join(cases.drop("skill_id"), on="user_id").filter(pl.col("at") < pl.col("until"))
        table = model.mastery(cases["case"].to_list(), history.with_columns(user_id="case").drop("at", "until", "case"))
        keys = {"left_on": ["case", "skill_id"], "right_on": ["student", "subject_id"]}
        found = cases.join(table, how="left", maintain_order="left", **keys)  # type: ignore[arg-type]
        overall = cases.join(table.filter(pl.col("subject_id").is_null()), left_on="case", right_on="student")
        chances.append(found["mastery"].fill_null(overall.sort("until")["mastery"]))
    p, right = pl.concat(chances).to_numpy(), (asked["correct"] == "1").to_numpy()
    print(f"log loss {-np.log(np.where(right, p, 1 - p)).mean():.4f} on {sample:,} answers")


if __name__ == "__main__":
    cyclopts.run(main)
