"""The tasks of the first two tiers: choosing features, and out-of-fold predictions on them."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.split import HOLDOUT, TRAIN, TUNE
from pipeline.engine.task import Context
from pipeline.featurize.tasks import write_columns
from pipeline.files import read_json, write_json
from pipeline.training.described import Described
from pipeline.training.examples import Examples, Target, inputs_for
from pipeline.training.fitting import save_logits, train
from pipeline.training.learners import adapter

PARTS = {"train": TRAIN, "tune": TUNE, "holdout": HOLDOUT}
SELECTED = "selected.json"
_HOLDOUT_BATCH = 50_000


def rank_features(context: Context) -> None:
    """Fit one learner on a sample of the rows with every feature, for its importances."""
    described, target, most = Described(context.inputs), context.params["target"], context.params["max_rows"]
    names, offset = inputs_for(target, described.stage_of), described.offset(target, context.params["offset"])
    parts = [
        described.sample(target, TRAIN, most),
        described.sample(target, TUNE, most // 3 + 1),
        described.positions(target, HOLDOUT),
    ]
    positions = np.concatenate(parts)
    features, rows = described.features(names, positions), described.rows[positions]
    places = np.split(np.arange(len(positions)), np.cumsum([len(part) for part in parts])[:-1])

    def examples(chosen: Array) -> Examples:
        return Examples.of(target, features, rows, chosen, described.n_options)

    fitted = train(context, examples(places[0]), examples(places[1]), names, offset)
    batches = np.array_split(places[2], len(places[2]) // _HOLDOUT_BATCH + 1)
    np.save(context.out / "holdout.npy", np.concatenate([fitted.logits(examples(batch)) for batch in batches]))


def unite(context: Context) -> None:
    """Unite each learner's top features, for each target."""
    selected: dict[str, set[str]] = {}
    for alias, folder in context.inputs.items():
        importance = read_json(folder / "importance.json")
        best = sorted(importance, key=lambda name: -importance[name])[: context.params["top"]]
        selected.setdefault(alias.partition("/")[0], set()).update(best)
    write_json(context.out / SELECTED, {target: sorted(names) for target, names in selected.items()})


def fit_fold(context: Context) -> None:
    """Fit one model on all folds but one, and predict that fold, tune and the holdout. With no fold, fit on all."""
    described, target, fold = Described(context.inputs), context.params["target"], context.params["fold"]
    names, offset = _inputs(context, described, target), described.offset(target, context.params["offset"])
    features = described.features([*names, *filter(None, [offset])])
    positions = {name: described.positions(target, role) for name, role in PARTS.items()}
    left_out = described.in_fold(positions["train"], -1 if fold is None else fold)
    fitting = described.examples(target, features, positions["train"][~left_out])
    positions["train"] = positions["train"][left_out]
    parts = {name: described.examples(target, features, chosen) for name, chosen in positions.items()}
    fitted = train(context, fitting, parts["tune"], names, offset)
    del fitting
    save_logits(context, fitted, **parts)


def _inputs(context: Context, described: Described, target: Target) -> list[str]:
    learner = adapter(context.params["model"]["learner"])
    if hasattr(learner, "inputs"):
        return list(learner.inputs(target, list(described.stage_of)))
    lists = [
        read_json(folder / SELECTED)[target] for alias, folder in context.inputs.items() if alias.startswith("select/")
    ]
    return sorted({name for names in lists for name in names}) if lists else inputs_for(target, described.stage_of)


def gather(context: Context) -> None:
    """Write the meta-features: each model's logit (out of fold on train, bagged elsewhere), and summaries."""
    described, folds = Described(context.inputs), context.params["folds"]
    for target in context.params["targets"]:
        train_rows = described.examples(target, pl.DataFrame(), described.positions(target, TRAIN)).row
        for part in PARTS if folds > 1 else ("tune", "holdout"):
            logits = {}
            for model in context.params["models"]:
                each = [np.load(context.inputs[f"{target}/{model}/{fold}"] / f"{part}.npy") for fold in range(folds)]
                logits[model] = np.empty(len(train_rows), np.float32) if part == "train" else bagged(each)
                for fold, values in enumerate(each if part == "train" else ()):
                    logits[model][described.in_fold(train_rows, fold)] = values
            write_columns(
                pl.DataFrame(meta_features(context.params["stage"], logits)), context.out / f"{target}_{part}.parquet"
            )


def bagged(logits: Sequence[Array]) -> Array:
    return np.asarray(np.mean(logits, axis=0), np.float32)


def meta_features(stage: str, logits: Mapping[str, Array]) -> dict[str, Array]:
    """Models are named `stage.model`, and their summaries `stage:mean` and so on."""
    table = np.stack(list(logits.values()))
    summaries = {
        "mean": table.mean(axis=0),
        "std": table.std(axis=0),
        "min": table.min(axis=0),
        "max": table.max(axis=0),
    }
    return {f"{stage}.{name}": values for name, values in logits.items()} | {
        f"{stage}:{name}": values for name, values in summaries.items()
    }
