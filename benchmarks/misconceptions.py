"""How well the simulator's planted misconceptions are recovered: `python -m benchmarks.misconceptions [ANSWERS...]`."""

import sys
import tempfile
from pathlib import Path

import polars as pl

from pipeline.data.simulate import simulate
from pipeline.planning import run_project

_CONFIG = "version: 1\nprotocol: completion\ndata: {answers: log}\nstages: {misconceptions: {}}\n"


def recovery(found: pl.DataFrame, planted: pl.DataFrame) -> dict[str, float]:
    """`purity` is the share of clustered options that carry their cluster's commonest planted misconception."""
    joined = found.join(planted, left_on=["question", "option"], right_on=["QuestionId", "AnswerValue"])
    counts = joined.group_by("cluster", "misconception").len()
    top = counts.sort("len", "misconception").unique("cluster", keep="last")
    return {
        "planted": planted["misconception"].n_unique(),
        "clusters": top.height,
        "recovered": top["misconception"].n_unique(),
        "purity": round(float(top["len"].sum()) / max(joined.height, 1), 3),
        "share of options clustered": round(joined.height / planted.height, 3),
    }


def main() -> None:
    for answers in map(int, sys.argv[1:] or ["100000", "1400000"]):
        with tempfile.TemporaryDirectory() as name:
            folder, simulation = Path(name), simulate(answers, seed=1)
            simulation.write(folder / "log")
            (folder / "stages.yaml").write_text(_CONFIG, encoding="utf-8")
            found = pl.read_csv(run_project(folder / "stages.yaml", quiet=True).outputs / "misconceptions.csv")
            ids = found.cast({"question": pl.Int32, "option": pl.Int32})
            print(f"{answers:,} simulated answers:", recovery(ids, simulation.misconceptions), flush=True)


if __name__ == "__main__":
    main()
