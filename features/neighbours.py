"""The student's residuals on the answers just before, just after and at the same time, overall and in the quiz."""

import numpy as np
import polars as pl

from pipeline.features import Layout, View

from ._encoding import shift, wants

PROTOCOLS = ("completion",)

_KEEP = {"next": 0.3, "near": 0.75, "around": 0.95}


def reads() -> list[str]:
    return ["_expected"]


def check(layout: Layout) -> str | None:
    return None if layout.ordered else "neighbours needs a time or order column."


def transform(rows: pl.DataFrame, needed: set[str] | None) -> pl.DataFrame:
    view = View(rows)
    residuals = view.residuals()
    tied = view.total(residuals, "step")[view.wanted]
    columns = {"tied_answers": shift(tied, 0.5), "tied_count": view.total(np.ones((len(view), 1)), "step")[:, 0]}
    for scope, key in {"": (), **({"quiz_": ("quiz",)} if "quiz" in view else {})}.items():
        for name, keep in _KEEP.items():
            if not wants(needed, f"{scope}{name}_answers", *[f"{scope}answers_"] * (name == "near")):
                continue
            before, after = (side(residuals, *key, keep=keep)[view.wanted] for side in (view.earlier, view.later))
            columns[f"{scope}{name}_answers"] = shift(before + tied + after, 0.5)
            if name == "near":
                columns |= {f"{scope}answers_before": shift(before, 0.5), f"{scope}answers_after": shift(after, 0.5)}
    return view.frame(columns, needed)
