"""Scoring the holdout. No other task reads its labels as anything but history."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.log import load_log, write_frame
from pipeline.data.split import HOLDOUT
from pipeline.engine.task import Context
from pipeline.files import read_json, write_json
from pipeline.training.baselines import BASELINES
from pipeline.training.described import Described
from pipeline.training.examples import Target, option_probabilities
from pipeline.training.metrics import correctness_scores, option_outcomes, option_scores
from pipeline.training.stacking import AVERAGE, CHOICE, STACK, Choice, candidates

METRICS, HOLDOUT_ROWS, CHOSEN = "metrics.json", "holdout.parquet", "chosen"
VERSION = 1


def evaluate(context: Context) -> None:
    """Write metrics.json and holdout.parquet: each row's `logit:MODEL`, and for options `hit:MODEL`, `loss:MODEL`."""
    described, choices = Described(context.inputs), read_json(context.inputs["stack"] / CHOICE)
    positions = described.positions("correct", HOLDOUT)
    rows, baselines = described.rows[positions], dict(np.load(context.inputs["baselines"] / BASELINES))
    shares = baselines.pop("option_shares", None)
    logits = baselines | _predictions(context, described, "correct", Choice(**choices["correct"]))
    columns = {f"logit:{name}": values.astype(np.float32) for name, values in logits.items()}
    scores = {
        "correct": {name: correctness_scores(rows["correct"].to_numpy(), values) for name, values in logits.items()}
    }
    if "option" in choices:
        examples, option = (
            described.examples("option", pl.DataFrame(), positions),
            rows["option"].fill_null(-1).to_numpy(),
        )
        scores["option"], known = {}, (expit(logits[CHOSEN]), rows["key"].to_numpy(), described.n_options)
        for name, values in {
            "option_shares": None,
            **_predictions(context, described, "option", Choice(**choices["option"])),
        }.items():
            table = shares if values is None else option_probabilities(examples, values, *known)
            hit, loss = option_outcomes(option, np.asarray(table))
            columns |= {f"hit:{name}": hit.astype(np.float32), f"loss:{name}": loss.astype(np.float32)}
            scores["option"][name] = option_scores(hit, loss)
    write_frame(_identified(context, rows).with_columns(**columns), context.out / HOLDOUT_ROWS)
    _write_metrics(context, described, scores, choices)


def _predictions(context: Context, described: Described, target: Target, choice: Choice) -> dict[str, Array]:
    logits, _, _ = candidates(context, described, target, "holdout")
    ranked = {
        alias.split("/", 2)[2]: np.load(folder / "holdout.npy")
        for alias, folder in context.inputs.items()
        if alias.startswith(f"ranker/{target}/")
    }
    latents = {name: logits[name] for name in (latent.removesuffix("@") for latent in choice.latents)}
    return latents | ranked | logits | {CHOSEN: choice.calibrated(logits[choice.name])}


def _identified(context: Context, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows under the user's own ids, so that runs on different versions of the data can be paired."""
    log = load_log(context.inputs["data"], ["step"])
    ids = {name: log.catalog.ids[name].gather(rows[name]) for name in ("student", "question")}
    return rows.select("at", "correct", step=log.answers["step"].gather(rows["at"]), **ids)


def _tier(name: str, selects: list[str]) -> str:
    stage, dot, _ = name.partition(".")
    if stage in (STACK, AVERAGE, CHOSEN):
        return "stack"
    return ("select" if stage in selects else "meta") if dot else "latent" if name.endswith("_logit") else "baseline"


def _write_metrics(
    context: Context, described: Described, scores: dict[str, dict[str, Any]], choices: dict[str, Any]
) -> None:
    selects, counts = context.params["selects"], np.bincount(described.rows["role"].to_numpy(), minlength=3).tolist()
    models = {
        target: {name: {"tier": _tier(name, selects), **row} for name, row in rows.items() if name != CHOSEN}
        for target, rows in scores.items()
    }
    chosen = {target: {"model": choices[target]["name"], **rows[CHOSEN]} for target, rows in scores.items()}
    about = {
        "protocol": context.params["protocol"],
        "split": context.params["split"],
        "rows": dict(zip(("train", "tune", "holdout"), counts, strict=True)),
    }
    write_json(context.out / METRICS, {"version": VERSION, **about, CHOSEN: chosen, "models": models})
    table = [
        {"task": target, "model": name, "log loss": row["log_loss"], "AUC": row.get("auc"), "accuracy": row["accuracy"]}
        for target in scores
        for name, row in {**models[target], f"served: {chosen[target]['model']}, calibrated": chosen[target]}.items()
    ]
    context.summarise(f"Holdout: {counts[HOLDOUT]:,} rows, {about['protocol']} protocol", table)
