"""How much of the gain of retraining an update gets, and how long one takes.

    python -m benchmarks.updating weekly ANSWERS.csv [--questions QUESTIONS.csv]
    python -m benchmarks.updating new-questions ANSWERS.csv QUESTIONS.csv TEST.csv TRUTH.csv
    python -m benchmarks.updating timing WORK [--answers 1400000]

The gain is in log loss, over a model that is left as it was. That one is still given each student's answers so far.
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
from pipeline.errors import DataWarning

app = cyclopts.App()
_WEEK = 7 * 86_400


def _loss(model: pipeline.Model, rows: pl.DataFrame, correct: pl.Series, history: Any = None) -> float:
    p = model.predict(rows, history)["p_correct"].to_numpy()
    return float(-np.log(np.where(correct.to_numpy() == 1, p, 1 - p)).sum())


def _report(losses: dict[str, float], answers: int) -> None:
    print(*(f"{name}: {loss / answers:.4f}" for name, loss in losses.items()), f"on {answers:,} answers", sep=", ")
    share = (losses["frozen"] - losses["updated"]) / (losses["frozen"] - losses["retrained"])
    print(f"The update gets {share:.0%} of the gain of retraining. {time.process_time():.0f} s of CPU.")


@app.command
def weekly(answers: Path, questions: Path | None = None, preset: str = "fast", least: int = 1) -> None:
    """Train on the first half of the log's time span. ANSWERS has `correct`, and `timestamp` in seconds.

    Only weeks with at least `least` answers are scored, which saves retraining for the others.
    """
    log, tables = pl.read_csv(answers), {"questions": questions} if questions else {}
    times = log["timestamp"].to_numpy()
    week = pl.Series((times - (times.min() + times.max()) // 2) // _WEEK)

    def fit(before: int) -> pipeline.Model:
        return pipeline.fit(log.filter(week < before), preset=preset, **tables)  # type: ignore[arg-type]

    frozen = updated = fit(0)
    losses, scored = dict.fromkeys(("frozen", "updated", "retrained"), 0.0), 0
    for number in week.filter(week >= 0).unique().sort():
        rows, since = log.filter(week == number), log.filter(week.is_between(0, number - 1))
        if len(rows) < least:
            continue
        updated, scored = updated.update(since) if len(since) else updated, scored + len(rows)
        losses["frozen"] += _loss(frozen, rows, rows["correct"], since if len(since) else None)
        losses["updated"] += _loss(updated, rows, rows["correct"])
        losses["retrained"] += _loss(fit(number) if len(since) else frozen, rows, rows["correct"])
        print(number, len(rows), {name: round(loss, 1) for name, loss in losses.items()}, flush=True)
    _report(losses, scored)


@app.command
def new_questions(answers: Path, questions: Path, test: Path, truth: Path, preset: str = "fast") -> None:
    """TEST holds answers to questions that ANSWERS lacks. Half of them are given, and the other half scored."""
    log, correct = pl.read_csv(answers), pl.read_csv(truth)["correct"]
    rows = pl.read_csv(test).with_columns(correct.alias(log.columns[-1])).select(log.columns)
    given = pl.Series(np.random.default_rng(0).random(len(rows)) < 0.5)
    frozen = pipeline.fit(log, preset=preset, questions=questions)
    models = {
        "frozen": (frozen, rows.filter(given)),
        "updated": (frozen.update(rows.filter(given)), None),
        "retrained": (pipeline.fit(pl.concat([log, rows.filter(given)]), preset=preset, questions=questions), None),
    }
    losses = {
        name: _loss(model, rows.filter(~given), correct.filter(~given), history)
        for name, (model, history) in models.items()
    }
    _report(losses, int((~given).sum()))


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
