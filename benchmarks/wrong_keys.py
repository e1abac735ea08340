"""How many planted wrong keys the item report flags: `python -m benchmarks.wrong_keys ANSWERS`."""

from pathlib import Path

import numpy as np
import polars as pl
from cyclopts import run

from benchmarks._measuring import read_log
from pipeline.data.attempts import first_attempts
from pipeline.data.log import Log
from pipeline.quality.analysis import analyse
from pipeline.quality.evidence import Evidence
from pipeline.quality.flags import find_flags


def main(answers: Path, /, *, planted: int = 20, fewest: int = 100, seeds: int = 10) -> None:
    """Give `planted` questions with at least `fewest` answers a random wrong key, and mark their answers by it."""
    log = read_log(answers, "quality")
    clean = _evidence(log.answers, log)
    found, named, false = np.mean([trial(log, clean, planted, fewest, seed) for seed in range(seeds)], axis=0)
    print(
        f"Of {planted} wrong keys, {found:.1f} are flagged and {named:.1f} get the true key. False alarms: {false:.1f}."
    )


def _evidence(answers: pl.DataFrame, log: Log) -> Evidence:
    return analyse(first_attempts(answers), log.catalog).evidence


def trial(log: Log, clean: Evidence, planted: int, fewest: int, seed: int) -> tuple[int, int, int]:
    rng, options = np.random.default_rng(seed), log.catalog.size("option")
    chosen = rng.choice(np.flatnonzero(clean.answers >= fewest), planted, replace=False)
    key = clean.key.copy()
    key[chosen] = (key[chosen] + rng.integers(1, options, planted)) % options
    rows = log.answers.drop_nulls("option")
    rows = rows.with_columns(key=key[rows["question"].to_numpy()].astype(np.int8))
    marked = rows.with_columns(correct=(pl.col("option") == pl.col("key")).cast(pl.Int8))
    likely = find_flags(_evidence(marked, log), fewest).likely_key
    found = int((likely[chosen] >= 0).sum())
    return found, int((likely[chosen] == clean.key[chosen]).sum()), int((likely >= 0).sum()) - found


if __name__ == "__main__":
    run(main)
