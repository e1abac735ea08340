"""Whether the best trial's lead is real. It won on the tune rows among many, so only the holdout can say."""

from pathlib import Path
from typing import Any

import polars as pl

from pipeline.report.holdout import Holdout
from pipeline.training.evaluation import CHOSEN, HOLDOUT_ROWS

_SENTENCES = {
    "helps": "On the holdout the best config is better than the starting one",
    "unclear": "On the holdout the best config differs from the starting one by no more than chance could",
    "hurts": "On the holdout the best config is worse than the starting one",
}


def judge(start: Path, best: Path) -> dict[str, Any]:
    """The `verdict` and the `gain` in correctness's log loss, from two `metrics` tasks. Empty with too few rows."""
    if not (start / HOLDOUT_ROWS).exists():
        return {}
    before, after = (Holdout(pl.read_parquet(path / HOLDOUT_ROWS, glob=False)) for path in (start, best))
    gain = before.resampler.mean(before.losses(CHOSEN) - after.losses(CHOSEN))
    if gain.interval is None:
        return {}
    low, high = gain.interval
    return {
        "verdict": ("unclear", "helps", "hurts")[gain.sign],
        "gain": {"value": gain.value, "low": low, "high": high},
    }


def sentences(summary: dict[str, Any]) -> list[str]:
    if "verdict" not in summary:
        return []
    saved = "log loss saved {value:+z.5f} (95% interval {low:+z.5f} to {high:+z.5f})".format(**summary["gain"])
    return [f"{_SENTENCES[summary['verdict']]}: {saved}."]
