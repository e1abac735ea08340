"""The order-aware network: what order is worth to it, what it adds to a project's stack, and what it costs."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from cyclopts import App

from pipeline.compiled import Array
from pipeline.data.simulate.answers import respond, schedule
from pipeline.data.simulate.world import make_bank, make_school
from pipeline.intervals import mean_and_error
from pipeline.planning import load_project, run_project
from pipeline.stages._dataset import load_logits, open_dataset
from pipeline.training.evaluation import CHOSEN, HOLDOUT_ROWS
from pipeline.training.learners import Batch, Job, ocd
from pipeline.training.metrics import auc, losses

app = App()
EXAMPLE = Path(__file__).parents[1] / "examples" / "ocd" / "stages.yaml"
NARROW = "{embedding: 16, channels: 16, hidden: 32, depth: 1, dropout: 0.1, learning_rate: 0.01}"
PATIENT = "{embedding: 32, channels: 32, hidden: 64, depth: 1, dropout: 0.1, learning_rate: 0.005, epochs: 20}"


def holdout(path: Path, overrides: list[str]) -> pl.DataFrame:
    run = run_project(path, overrides, stages=["metrics"], quiet=True)
    return pl.read_parquet(run.artifacts["metrics"] / HOLDOUT_ROWS)


def row_losses(rows: pl.DataFrame, model: str) -> dict[str, Array]:
    """Each row's log loss on correctness and, for wrong answers, on which wrong option was picked."""
    correct = rows["correct"].to_numpy()
    found = {"correct": losses(correct, rows[f"logit:{model}"].to_numpy())}
    if f"loss:{model}" in rows:
        given_wrong = rows[f"loss:{model}"].to_numpy() - losses(correct, rows[f"logit:{CHOSEN}"].to_numpy())
        found["distractor"] = np.where(correct == 0, given_wrong, np.nan)
    return found


def compare(before: pl.DataFrame, after: pl.DataFrame, model: str) -> str:
    """Log losses on the same rows, and the gain with its 95% interval."""
    student, parts = before["student"].rank("dense").to_numpy(), []
    for (name, old), new in zip(row_losses(before, model).items(), row_losses(after, model).values(), strict=True):
        kept = ~np.isnan(old)
        gain, error = mean_and_error((old - new)[kept], student[kept])
        parts.append(f"{name} {old[kept].mean():.4f} -> {new[kept].mean():.4f} (gain {gain:.4f} +- {1.96 * error:.4f})")
    areas = (auc(rows["correct"].to_numpy(), rows[f"logit:{model}"].to_numpy()) for rows in (before, after))
    return ", ".join([*parts, "AUC {:.4f} -> {:.4f}".format(*areas)])


def dense_log(answers: int, effect: float, seed: int = 0) -> pl.DataFrame:
    """The simulator's students on a bank of 87 questions, so that each has hundreds of answers, as at Eedi."""
    random = np.random.default_rng(seed)
    bank = make_bank(2000, random)
    school = make_school(2 * answers, bank, random)
    sittings = schedule(answers, bank, school, random)
    made = respond(sittings, bank, school, effect, random)
    return pl.DataFrame({
        "student": sittings.student[made.sitting],
        "question": made.question,
        "quiz": sittings.quiz[made.sitting],
        "order": made.time,
        "option": made.option + 1,
        "key": bank.key[made.question] + 1,
    })  # fmt: skip


def distractor_losses(path: Path, overrides: list[str]) -> tuple[Array, Array]:
    """The network's log loss on which wrong option was picked, and the student, for each wrong holdout answer."""
    task = "meta/option/ocd/0"
    run = run_project(path, overrides, stages=[task], quiet=True)
    dataset = open_dataset({"rows": run.artifacts["rows"], "features": {}})
    examples = dataset.examples("option", pl.DataFrame(), dataset.positions("option", "holdout"))
    picked = examples.y == 1
    student = dataset.rows["student"].to_numpy()[examples.row[picked]]
    return losses(examples.y, load_logits(run.artifacts[task])["holdout"])[picked], student


def order_gain(folder: Path, log: pl.DataFrame | None, *overrides: str) -> tuple[float, float, float]:
    """The example's loss when shuffled, the gain from order, and its standard error. `log` replaces the simulation."""
    path, common = Path(shutil.copy(EXAMPLE, folder)), list(overrides)
    if log is not None:
        log.write_csv(folder / "answers.csv")
        data = {"answers": "answers.csv", "columns": {name: name for name in log.columns}}
        common += ["simulate.enabled=false", f"data={json.dumps(data)}"]
    shuffled, student = distractor_losses(path, [*common, "window.shuffle=true"])
    return float(shuffled.mean()), *mean_and_error(shuffled - distractor_losses(path, common)[0], student)


@app.command
def order(
    answers: int = 60_000, effects: tuple[float, ...] = (0, 0.5, 3), sparse: bool = False, network: str = PATIENT
) -> None:
    """Shuffled histories, then ordered ones, on simulated logs with each planted order effect.

    Args:
        sparse: Use the simulator's own bank, which grows with the log and leaves few answers to each question.
    """
    for effect in effects:
        log = None if sparse else dense_log(answers, effect)
        settings = f"simulate.answers={answers}", f"simulate.order_effect={effect}", f"meta.models.ocd={network}"
        with tempfile.TemporaryDirectory() as folder:
            loss, gain, error = order_gain(Path(folder), log, *settings, "split.holdout=0.2")
        print(f"effect {effect}: {loss:.4f} -> {loss - gain:.4f} (gain {gain:.4f} +- {1.96 * error:.4f})", flush=True)


@app.command
def stack(path: Path, *overrides: str, network: str = NARROW) -> None:
    """A project's holdout without the network, then with it. This runs the project, and so rewrites its metrics.json.

    Args:
        path: A stages.yaml that has no `window` stage.
        overrides: Settings for both runs, as for `--set`.
        network: The learner's parameters. `{}` is the paper's network.
    """
    common = ["split.folds=2", "stack.models=[linear]", *overrides]
    project = load_project(path, common)
    needs = project.stages["stack"].needs
    shared = project.stages[needs[0]].params.model_dump(include={"targets", "offset", "option_offset"})
    added = [
        "stages.window={}",
        f"stages.ocd={json.dumps({'kind': 'meta', **shared})}",
        f"ocd.models={{ocd: {network}}}",
    ]
    after = holdout(path, [*common, *added, f"stack.needs={json.dumps([*needs, 'ocd'])}"])
    before = holdout(path, common)
    for model in ("stack", CHOSEN):
        print(f"{model}: {compare(before, after, model)}")
    print("the network:", ", ".join(f"{name} {np.nanmean(v):.4f}" for name, v in row_losses(after, "ocd.ocd").items()))


@app.command
def speed(rows: int = 2048) -> None:
    """Rows trained on in a CPU-second, on one thread, by the paper's network and the narrow one."""
    random, names = np.random.default_rng(0), ocd.WINDOW
    x = np.hstack([random.integers(0, high, (rows, count)) for high, count in ((1000, 10), (4, 9), (2, 9))])
    train, stop = (Batch(x[:n].astype(np.float32), x[:n, -1], np.zeros(n, np.float32)) for n in (rows, 16))
    narrow = load_project(EXAMPLE).stages["meta"].params.models["ocd"]
    for label, given in (("warm-up", narrow), ("narrow", narrow), ("paper", {})):
        params = ocd.Params(**{name: value for name, value in given.items() if name != "learner"} | {"epochs": 1})
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            ocd.fit(train, stop, params, Job(Path(folder), names, 0, 1))
            print(f"{label}: {rows / (time.process_time() - started):,.0f}")


if __name__ == "__main__":
    app()
