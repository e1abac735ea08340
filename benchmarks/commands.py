"""Every command, and every call of the Python API, on one simulated log. Commands are timed with their start-up."""

import shutil
from collections.abc import Iterator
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


def time_everything(root: Path, answers: int) -> Timings:
    """Each label with its seconds. Projects are left in `root`."""
    shutil.rmtree(root, ignore_errors=True)
    data = root / "data"
    yield "--help", chalkboost("--help").seconds
    yield "schema", chalkboost("schema").seconds
    yield "simulate", chalkboost("simulate", data, "--answers", answers).seconds
    yield "init", chalkboost("init", root / "check", "--answers", data).seconds
    yield "check", chalkboost("check", root / "check").seconds
    for preset in ("fast", "default", "quality", "adaptive", "bandit"):
        yield f"run, {preset}", cold_run(root / preset, "--answers", data, "--preset", preset).seconds
    yield "run, default, cached", chalkboost("run", root / "default").seconds
    yield "run --dry-run, default", chalkboost("run", root / "default", "--dry-run").seconds
    for preset in ("fast", "default"):
        yield from ((f"{label}, {preset}", seconds) for label, seconds in _scoring(root / preset, data / "test.csv"))
    yield from _daily_loop(root / "fast")
    yield from _adaptive(root / "adaptive")
    yield from _classroom(root / "bandit")


def _scoring(project: Path, rows: Path) -> Timings:
    yield "predict", chalkboost("predict", project, rows, "-o", project / "scored.csv").seconds
    model, table = pipeline.load(project), pl.read_csv(rows)
    yield "load()", seconds_of(pipeline.load, project)
    questions, students = table.select("QuestionId").unique().sort("QuestionId").head(10), _students(table)
    each = (seconds_of(model.predict, questions.with_columns(UserId=student)) for student in students)
    yield "predict(), next 10 questions", median(each)
    yield "predict(), the test file", seconds_of(model.predict, table)


def _students(table: pl.DataFrame) -> list[int]:
    return table["UserId"].unique().sort().head(25).to_list()


def _daily_loop(project: Path) -> Timings:
    yield "mastery", chalkboost("mastery", project, "-o", project / "mastery.csv").seconds
    model, students = pipeline.load(project), _students(pl.read_csv(project / "scored.csv"))
    yield "mastery(), one student", median(seconds_of(model.mastery, [student]) for student in students)
    yield "new-feature", chalkboost("new-feature", project, "idea").seconds
    yield "run, fast, with that feature", chalkboost("run", project).seconds
    yield "compare", chalkboost("compare", project).seconds
    yield "sweep, fast, 10 trials", chalkboost("sweep", project, "--trials", 10).seconds
    yield "sweep --status", chalkboost("sweep", project, "--status").seconds
    yield "clean", chalkboost("clean", project).seconds


def _adaptive(project: Path) -> Timings:
    yield "session, 10 questions", chalkboost("session", project, typed="y\nn\n" * 5).seconds
    yield "Session, one step", median(live_steps(Bank.load(project / "outputs" / "bank.npz"), seed=0))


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
