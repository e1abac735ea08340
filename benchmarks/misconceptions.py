"""How well the simulator's planted misconceptions are recovered: `python -m benchmarks.misconceptions`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import polars as pl
from cyclopts import run
from numpy.random import Generator

from pipeline.data.simulate import Simulation, simulate
from pipeline.data.simulate.world import Bank, School, make_school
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


def simulated(answers: int, strength: float) -> Simulation:
    """A simulation in which holding a misconception pulls `strength` times as hard as it usually does."""

    def school(answers: int, bank: Bank, random: Generator) -> School:
        usual = make_school(answers, bank, random)
        return replace(usual, holds=usual.holds * strength)

    with patch("pipeline.data.simulate.export.make_school", school):
        return simulate(answers, seed=1)


def main(answers: int = 100_000, /, *, strength: float = 1.0) -> None:
    """Simulate `answers` answers, find misconceptions, and compare them with the planted ones."""
    with tempfile.TemporaryDirectory() as name:
        folder, simulation = Path(name), simulated(answers, strength)
        simulation.write(folder / "log")
        (folder / "stages.yaml").write_text(_CONFIG, encoding="utf-8")
        found = run_project(folder / "stages.yaml", quiet=True).outputs / "misconceptions.csv"
        table = pl.read_csv(found, schema_overrides={"question": pl.Int32, "option": pl.Int32})
    print(f"{answers:,} simulated answers:", recovery(table, simulation.misconceptions))


if __name__ == "__main__":
    run(main)
