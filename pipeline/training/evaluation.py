"""Scoring the holdout. Nothing else reads its labels as anything but history."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.log import Log, write_frame
from pipeline.data.split import SplitSettings
from pipeline.files import read_json, write_json
from pipeline.training.baselines import Baselines
from pipeline.training.dataset import PARTS
from pipeline.training.ensemble import Choice
from pipeline.training.examples import Target, option_probabilities
from pipeline.training.metrics import correctness_scores, option_outcomes, option_scores, scores_by_question
from pipeline.training.stacking import Stack

METRICS, HOLDOUT_ROWS, CHOSEN = "metrics.json", "holdout.parquet", "chosen"
VERSION, _ROWS_KEPT = 1, 50_000


@dataclass(frozen=True)
class Tiers:
    """All that was trained for one target. `rankers` has the first tier's logits on the holdout."""

    rankers: Mapping[str, Array]
    stack: Stack
    choice: Choice

    def holdout_logits(self) -> tuple[dict[str, Array], dict[str, str]]:
        """Each model's logits, ending with what is served, and each one's tier."""
        meta, _ = self.stack.meta_features("holdout")
        logits = meta.candidates(self.stack.regressed("holdout"))
        tiers = {"stack": logits, "latent": meta.latents, "select": self.rankers, "meta": meta.models}
        served = {CHOSEN: self.choice.calibrated(logits[self.choice.name])}
        tier_of = {name: tier for tier, names in tiers.items() for name in names}
        return {**meta.latents, **self.rankers, **logits, **served}, tier_of


@dataclass(frozen=True)
class Evaluation:
    """`metrics` is metrics.json. `rows` has each row's `logit:MODEL`, and for options `hit:MODEL` and `loss:MODEL`."""

    metrics: dict[str, Any]
    rows: pl.DataFrame

    @classmethod
    def load(cls, folder: Path) -> "Evaluation":
        return cls(read_json(folder / METRICS), pl.read_parquet(folder / HOLDOUT_ROWS, glob=False).rechunk())

    def save(self, folder: Path) -> None:
        write_json(folder / METRICS, self.metrics)
        write_frame(self.rows, folder / HOLDOUT_ROWS)

    def abridged(self) -> "Evaluation":
        """What a model keeps: the figures, and the served logits of the first students' rows."""
        return Evaluation(self.metrics, self.rows.select("unit", "correct", f"logit:{CHOSEN}").head(_ROWS_KEPT))


def describe_split(split: SplitSettings, protocol: str) -> dict[str, Any]:
    shares = split.model_dump(include={"tune", "holdout", "seed"})
    return {"protocol": protocol, "split": shares | {"by": split.resolved_by(protocol)}}


def evaluate(
    log: Log, targets: Mapping[Target, Tiers], baselines: Baselines, about: Mapping[str, object]
) -> Evaluation:
    """`about` is put at the top of the metrics."""
    dataset = targets["correct"].stack.dataset
    rows, (logits, tier_of) = dataset.rows[dataset.positions("correct", "holdout")], targets["correct"].holdout_logits()
    logits, y = {**baselines.logits, **logits}, rows["correct"].to_numpy()
    columns = {f"logit:{name}": values for name, values in logits.items()}
    scores = {"correct": _tiered({name: correctness_scores(y, values) for name, values in logits.items()}, tier_of)}
    if "option" in targets:
        outcomes, tier_of = _option_outcomes(targets["option"], rows, expit(logits[CHOSEN]), baselines)
        scores["option"] = _tiered({name: option_scores(*each) for name, each in outcomes.items()}, tier_of)
        for name, (hit, loss) in outcomes.items():
            columns |= {f"hit:{name}": hit, f"loss:{name}": loss}
    counts = np.bincount(dataset.rows["role"].to_numpy(), minlength=len(PARTS)).tolist()
    metrics = {"version": VERSION, **about, "rows": dict(zip(PARTS, counts, strict=True))}
    metrics[CHOSEN] = {
        target: {"model": each.choice.name, **scores[target].pop(CHOSEN)} for target, each in targets.items()
    }
    metrics["models"] = scores
    metrics["holdout"] = scores_by_question(y, logits[CHOSEN], rows["unit"].to_numpy(), rows["new_question"].to_numpy())
    # Under the user's own ids, runs on different versions of the data can be paired.
    ids = {name: log.catalog.ids[name].gather(rows[name]) for name in ("student", "question")}
    named = rows.select("at", "correct", "unit", "new_question", step=log.answers["step"].gather(rows["at"]), **ids)
    return Evaluation(metrics, named.hstack([pl.Series(name, each, pl.Float32) for name, each in columns.items()]))


def _tiered(scores: Mapping[str, Mapping[str, Any]], tier_of: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: row if name == CHOSEN else {"tier": tier_of.get(name, "baseline"), **row} for name, row in scores.items()
    }


def _option_outcomes(
    tiers: Tiers, rows: pl.DataFrame, p_correct: Array, baselines: Baselines
) -> tuple[dict[str, tuple[Array, Array]], dict[str, str]]:
    (logits, tier_of), dataset = tiers.holdout_logits(), tiers.stack.dataset
    examples = dataset.examples("option", pl.DataFrame(), dataset.positions("option", "holdout"))
    option, known = rows["option"].fill_null(-1).to_numpy(), (p_correct, rows["key"].to_numpy(), dataset.n_options)
    found = {
        name: option_outcomes(option, option_probabilities(examples, each, *known)) for name, each in logits.items()
    }
    return {"option_shares": option_outcomes(option, baselines.option_shares), **found}, tier_of
