"""How often mastery's 90% interval holds the true chance, on simulated learners.

    python -m benchmarks.mastery_coverage [--seed 1]

Each log is fitted with the `fast` preset twice: as it is, and with the `ability` stage's dynamics fitted, as the
default preset has them.
"""

import cyclopts
import polars as pl

import pipeline
from benchmarks._learners import World, simulate

WORLDS = {
    "60 answers, a change of 2 logits": World(),
    "no change": World(change=0),
    "a change of 4": World(change=4),
    "200 answers": World(students=120, answers=200),
    "20 answers": World(students=600, answers=20),
    "one subject": World(subjects=1, answers=40, students=600, change=3),
    "subjects in blocks": World(in_blocks=True),
    "uneven students": World(subject_spread=1.0),
}


def main(seed: int = 1) -> None:
    covered = pl.col("truth").is_between("low", "high").mean().round(3)
    for name, world in WORLDS.items():
        log, truth = simulate(world, seed)
        for rows in (0, 40_000):
            model = pipeline.fit(log, preset="fast", overrides=[f"ability.calibration_rows={rows}", "split.blocks=2"])
            table = model.mastery().join(truth, on=["student", "subject_id"])
            kinds = dict(table.group_by("kind").agg(covered).sort("kind").iter_rows())
            print(f"{name}, calibration_rows={rows}: {table.select(covered).item()} {kinds}")


if __name__ == "__main__":
    cyclopts.run(main)
