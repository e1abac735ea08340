"""A log to train on, rows to predict, and their true results."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks._measuring import simulated

_SAMPLE_ROWS = 4_000


@dataclass(frozen=True)
class Case:
    """`folder` has test.csv, and the Eedi layout or else answers.csv and perhaps questions.csv.

    `truth` has a row for each test row, with `correct` and perhaps `scored`.
    """

    name: str
    folder: Path
    truth: pl.DataFrame

    @classmethod
    def real(cls, folder: Path) -> "Case":
        """`folder` holds input/ and truth.csv."""
        return cls(folder.resolve().name, folder.resolve() / "input", pl.read_csv(folder / "truth.csv"))

    @classmethod
    def simulated(cls, work: Path, answers: int) -> "Case":
        folder = simulated(work, answers)
        return cls(folder.name, folder, pl.read_parquet(folder / "truth" / "test.parquet").select(correct="IsCorrect"))

    @property
    def answers(self) -> Path:
        return next(self.folder.glob("train_data/*.csv"), self.folder / "answers.csv")

    @property
    def test(self) -> Path:
        return self.folder / "test.csv"

    @property
    def init(self) -> list[object]:
        """The arguments of `init`."""
        if self.answers.parent != self.folder:
            return ["--answers", self.folder, "--test", self.test]
        questions = [part for path in self.folder.glob("questions.csv") for part in ("--questions", path)]
        return ["--answers", self.answers, "--test", self.test, *questions]

    def scores(self, predictions: Path) -> tuple[float, float]:
        """AUC and log loss on the scored rows."""
        rows = self.truth.hstack(pl.read_csv(predictions, columns=["p_correct"]))
        rows = rows.filter("scored") if "scored" in rows else rows
        return roc_auc_score(rows["correct"], rows["p_correct"]), log_loss(rows["correct"], rows["p_correct"])

    def sample(self, work: Path) -> "Case":
        """A few thousand answers in the same columns. A run on them compiles the kernels that this case needs."""
        if (self.folder / "truth").is_dir():
            return Case.simulated(work, min(_SAMPLE_ROWS, 8 * len(self.truth)))
        small = replace(self, folder=shutil.copytree(self.folder, work / f"sample-{self.name}", dirs_exist_ok=True))
        for path in (small.answers, small.test):
            rows = pl.read_csv(path, infer_schema=False)
            in_runs = pl.int_range(pl.len()) // 20 % max(1, len(rows) // _SAMPLE_ROWS) == 0
            rows.filter(in_runs).write_csv(path)
        return small
