"""How much of the gain of retraining an update gets, and how long one takes.

    python -m benchmarks.updating weekly ANSWERS.csv [--questions QUESTIONS.csv]
    python -m benchmarks.updating new-questions ANSWERS.csv QUESTIONS.csv TEST.csv TRUTH.csv
    python -m benchmarks.updating timing WORK [--answers 1400000]

The gain is in log loss, over a model that is left as it was. The harder baseline gives that one each student's
answers since as history. The first column of ANSWERS is the student.
"""

import shutil
import time
import warnings
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import polars as pl

import pipeline
from benchmarks._measuring import chalkboost, cold_run, simulated
from pipeline.compiled import Array
from pipeline.errors import DataWarning

app = cyclopts.App()
_WEEK = 7 * 86_400


def _losses(model: pipeline.Model, rows: pl.DataFrame, correct: pl.Series, history: Any = None) -> Array:
    p = model.predict(rows, history)["p_correct"].to_numpy()
    return np.asarray(-np.log(np.where(correct.to_numpy() == 1, p, 1 - p)))


def _compared(
    frozen: pipeline.Model, since: pl.DataFrame, updated: pipeline.Model, retrained: pipeline.Model
) -> dict[str, tuple[pipeline.Model, pl.DataFrame | None]]:
    """Each model, with the history that it is given."""
    return {
        "frozen": (frozen, None),
        "with history": (frozen, since if len(since) else None),
        "updated": (updated, None),
        "retrained": (retrained, None),
    }


def _report(losses: pl.DataFrame) -> None:
    """`losses` has a row for each answer, with its `student`. The intervals are from resampling those."""
    print(losses.drop("student").mean().select(pl.all().round(4)).row(0, named=True), f"on {len(losses):,} answers")
    sums = losses.group_by("student", maintain_order=True).sum()
    draws = np.random.default_rng(0).poisson(size=(2_000, len(sums)))
    for baseline in ("frozen", "with history"):
        got, whole = ((sums[baseline] - sums[name]).to_numpy() for name in ("updated", "retrained"))
        low, high = np.quantile(draws @ got / (draws @ whole), [0.025, 0.975])
        print(f"Over {baseline}, the update gets {got.sum() / whole.sum():.0%} ({low:.0%} to {high:.0%}) of the gain.")
    print(f"{time.process_time():.0f} s of CPU.")


@app.command
def weekly(answers: Path, questions: Path | None = None, preset: str = "fast", least: int = 1, seed: int = 0) -> None:
    """Train on the first half of the log's time span. ANSWERS has `correct`, and `timestamp` in seconds.

    Only weeks with at least `least` answers are scored, which saves retraining for the others.
    """
    log, tables = pl.read_csv(answers), {"questions": questions} if questions else {}
    times = log["timestamp"].to_numpy()
    week = pl.Series((times - (times.min() + times.max()) // 2) // _WEEK)

    def fit(before: int) -> pipeline.Model:
        settings = [f"split.seed={seed}"]
        return pipeline.fit(log.filter(week < before), preset=preset, overrides=settings, **tables)  # type: ignore[arg-type]

    frozen = updated = fit(0)
    weeks = []
    for number in week.filter(week >= 0).unique().sort():
        rows, since = log.filter(week == number), log.filter(week.is_between(0, number - 1))
        if len(rows) < least:
            continue
        updated = updated.update(since) if len(since) else updated
        models = _compared(frozen, since, updated, fit(number) if len(since) else frozen)
        losses = {name: _losses(model, rows, rows["correct"], history) for name, (model, history) in models.items()}
        weeks.append(pl.DataFrame({"student": rows[:, 0], **losses}))
        print(number, len(rows), {name: round(float(each.mean()), 4) for name, each in losses.items()}, flush=True)
    _report(pl.concat(weeks))


@app.command
def new_questions(answers: Path, questions: Path, test: Path, truth: Path, preset: str = "fast") -> None:
    """TEST holds answers to questions that ANSWERS lacks. Half of them are given, and the other half scored."""
    log, correct = pl.read_csv(answers), pl.read_csv(truth)["correct"]
    rows = pl.read_csv(test).with_columns(correct.alias(log.columns[-1])).select(log.columns)
    given = pl.Series(np.random.default_rng(0).random(len(rows)) < 0.5)
    frozen = pipeline.fit(log, preset=preset, questions=questions)
    since, asked = rows.filter(given), rows.filter(~given)
    retrained = pipeline.fit(pl.concat([log, since]), preset=preset, questions=questions)
    models = _compared(frozen, since, frozen.update(since), retrained)
    losses = {name: _losses(model, asked, correct.filter(~given), history) for name, (model, history) in models.items()}
    _report(pl.DataFrame({"student": asked[:, 0], **losses}))


@app.command
def timing(work: Path, answers: int = 1_400_000) -> None:
    """A cold default run on 98% of a simulated log, and then `evaluate` and `update` once the rest has come."""
    source, data, project = simulated(work, answers), work / "growing", work / "updated"
    shutil.copytree(source, data, dirs_exist_ok=True)
    (log,) = data.rglob("train_task_1_2.csv")
    whole = pl.read_csv(log)
    whole.sample(fraction=0.98, seed=0).write_csv(log)
    print("cold run", run := cold_run(project, "--answers", data))
    whole.write_csv(log)
    print("evaluate", chalkboost("evaluate", project, log))
    print("update", update := chalkboost("update", project), f"which is {run.seconds / update.seconds:.1f}x quicker")
    for command in ("mastery", "recommend"):
        print(command, chalkboost(command, project, "-o", work / f"{command}.csv"))


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    app()
