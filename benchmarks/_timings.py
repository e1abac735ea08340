"""Every command, and every call of the Python API, on one simulated log. Commands are timed with their start-up."""

import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import pipeline
from benchmarks._measuring import chalkboost, cold_run, seconds_of
from benchmarks.adaptive import live_steps
from pipeline.adaptive.bank import Bank
from pipeline.bandits import Recipe, Trial, make_policy, weighted

Timings = Iterator[tuple[str, float]]
_DRIFT = (0, 3, 4)


@dataclass
class Timer:
    """Each part gives labels with their seconds. Parts share a log and a trained project, which are made in `root`."""

    root: Path
    answers: int
    preset: str

    @cached_property
    def _data(self) -> tuple[Path, float]:
        shutil.rmtree(self.root, ignore_errors=True)
        return self.root / "data", chalkboost("simulate", self.root / "data", "--answers", self.answers).seconds

    @cached_property
    def _trained(self) -> tuple[Path, float]:
        return self.root / self.preset, self._cold(self.preset)

    @property
    def data(self) -> Path:
        return self._data[0]

    @property
    def project(self) -> Path:
        return self._trained[0]

    def _cold(self, preset: str) -> float:
        return cold_run(self.root / preset, "--answers", self.data, "--preset", preset).seconds

    def _command(self, name: str, *arguments: object, typed: str = "") -> float:
        return chalkboost(*name.split(), self.project, *arguments, typed=typed).seconds

    def _for_each_student(self, call: Callable[[int], object]) -> float:
        students = pl.read_csv(self.data / "test.csv")["UserId"].unique().sort().head(25)
        return median(seconds_of(call, student) for student in students)

    def start(self) -> Timings:
        yield "--help", chalkboost("--help").seconds
        yield "schema", chalkboost("schema").seconds
        yield "simulate", self._data[1]
        yield "init", chalkboost("init", self.root / "check", "--answers", self.data, "--preset", self.preset).seconds
        yield "check", chalkboost("check", self.root / "check").seconds

    def run(self) -> Timings:
        yield "run", self._trained[1]
        yield "run, cached", self._command("run")
        yield "run --dry-run", self._command("run", "--dry-run")

    def predict(self) -> Timings:
        yield "predict", self._command("predict", self.data / "test.csv", "-o", self.root / "scored.csv")
        model, table = pipeline.load(self.project), pl.read_csv(self.data / "test.csv")
        yield "load()", seconds_of(pipeline.load, self.project)
        ten = table.select("QuestionId").unique().sort("QuestionId").head(10)
        yield "predict(), next 10", self._for_each_student(lambda one: model.predict(ten.with_columns(UserId=one)))
        yield "predict(), the test file", seconds_of(model.predict, table)

    def teach(self) -> Timings:
        rows, out = pl.read_csv(self.data / "test.csv").head(1_000), self.root / "out.csv"
        rows.write_csv(self.root / "rows.csv")
        yield "explain, up to 1,000 test rows", self._command("explain", self.root / "rows.csv", "-o", out)
        yield "mastery", self._command("mastery", "-o", out)
        group = pl.read_csv(next(self.data.glob("metadata/answer_*.csv")), n_rows=100)["GroupId"].drop_nulls()[0]
        yield "mastery --page, one class", self._command("mastery", "--group", group, "--page", self.root / "p.html")
        yield "recommend, for everyone", self._command("recommend", "-o", out)
        model = pipeline.load(self.project)
        yield "explain(), one row", median(seconds_of(model.explain, rows[at]) for at in range(9))
        yield "mastery(), one student", self._for_each_student(lambda one: model.mastery([one]))
        yield "recommend(), one student", self._for_each_student(lambda one: model.recommend([one]))

    def update(self) -> Timings:
        """The test rows' answers arrive, which makes the log an eighth longer. It is put back afterwards."""
        project, (path,) = self.project, self.data.glob("train_data/*.csv")
        log, before = pl.read_csv(path), path.read_bytes()
        keys = log.select("QuestionId", "CorrectAnswer").unique("QuestionId")
        new = pl.read_parquet(self.data / "truth" / "test.parquet").drop("CorrectAnswer", strict=False)
        new = new.join(keys, on="QuestionId").select(log.columns).cast(log.schema)
        model = pipeline.load(project)
        yield "evaluate()", seconds_of(model.evaluate, new)
        yield "update()", seconds_of(model.update, new)
        pl.concat([log, new]).write_csv(path)
        try:
            yield "evaluate, on the longer log", chalkboost("evaluate", project, path, fine=_DRIFT).seconds
            yield "update", self._command("update")
        finally:
            path.write_bytes(before)
        yield "versions", self._command("versions")
        yield "rollback", self._command("rollback")

    def bank(self) -> Timings:
        table, typed = self.root / "bank.csv", "y\nn\n" * 5
        yield "session of 10, with no bank yet", self._command("session", typed=typed)
        yield "session of 10, again", self._command("session", typed=typed)
        yield "bank export", self._command("bank export", "-o", table)
        yield "bank import", chalkboost("bank", "import", table, "-o", self.root / "bank.npz").seconds

    def frames(self) -> Timings:
        yield "read()", seconds_of(pipeline.read, self.data)
        started, model = time.perf_counter(), pipeline.fit(self.data, preset=self.preset)
        yield "fit()", time.perf_counter() - started
        yield "save()", seconds_of(model.save, self.root / "saved")

    def validate(self) -> Timings:
        yield "cross-validate, 5 folds", self._command("cross-validate")

    def idea(self) -> Timings:
        yield "new-feature", self._command("new-feature", "idea")
        yield "try-feature", self._command("try-feature", "idea")
        yield "run, with that feature", self._command("run")
        yield "compare", self._command("compare")

    def sweep(self) -> Timings:
        yield "sweep, 10 trials", self._command("sweep", "--trials", 10)
        yield "sweep --status", self._command("sweep", "--status")
        yield "clean", self._command("clean")

    def quality(self) -> Timings:
        yield "run, quality preset", self._cold("quality")

    def adaptive(self) -> Timings:
        yield "run, adaptive preset", self._cold("adaptive")
        bank = Bank.load(self.root / "adaptive" / "outputs" / "bank.npz")
        yield "Session, one step", median(live_steps(bank, seed=0))

    def bandit(self) -> Timings:
        yield "run, bandit preset", self._cold("bandit")
        yield from _classroom(self.root / "bandit")


def _classroom(project: Path) -> Timings:
    """Every student of the log is on the roster, and their results are coin flips."""
    roster, state, results = project / "outputs" / "contexts.csv", project / "class.json", project / "results.csv"
    students, random, concepts = pl.read_csv(roster), np.random.default_rng(0), ["concept_1", "concept_2", "concept_3"]
    answers = random.integers(2, size=(len(students), 3))
    students.select("student").hstack(pl.DataFrame(answers, ["q1", "q2", "q3"])).write_csv(results)
    commands: dict[str, list[object]] = {
        "start": [roster, "--actions", "a,b,c", "--questions", "q1,q2,q3", "--contexts", ",".join(concepts)],
        "assign": [roster, "-o", project / "actions.csv"],
        "update": [results],
        "evaluate": [],
        "log": ["-o", project / "log.csv"],
    }
    for name, arguments in commands.items():
        yield f"bandit {name}", chalkboost("bandit", name, state, *arguments).seconds
    again = ["assign", state, roster, "-o", project / "actions.csv", "--round", 2]
    yield "bandit assign, a second round", chalkboost("bandit", *again).seconds
    contexts, policy = students[concepts].to_numpy(), make_policy(actions=3, questions=3, features=3)

    def step(at: int) -> None:
        policy.update(contexts[at], policy.choose(contexts[at]), answers[at])

    yield "Policy, choose and update", median(seconds_of(step, at) for at in range(25))
    trial = Trial.of(contexts, random.integers(3, size=len(students)), answers, "uniform")
    yield "weighted()", seconds_of(weighted, trial, Recipe.of("default"))
