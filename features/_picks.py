"""Signs in the options that a student picks: a favourite letter, and popular mistakes or random ones."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.features import Array, Catalog, State, View, at
from pipeline.latent.choices import label_shares, learn_keys


def fit_picks(source: pl.DataFrame, catalog: Catalog) -> State:
    """Each question's key and option shares. The last entry stands for questions first met at scoring time."""
    view, size = View(source), catalog.size("question") + 1
    shares = label_shares(view.question, view.ints("option"), size, catalog.size("option"))
    return {"keys": learn_keys(source, size), "shares": shares.astype(np.float32)}


@dataclass(frozen=True)
class Picks:
    """`values` are summed over some of a student's answers, and `habits` reads those sums."""

    view: View
    key: Array
    distractors: Array
    values: Array

    @classmethod
    def of(cls, view: View, state: State, p_correct: Array | None = None) -> "Picks":
        """Picks are set against each question's shares, with the key's share replaced by `p_correct` if given."""
        question, option = np.minimum(view.question, len(state["keys"]) - 1), view.ints("option")
        shares, n_options = state["shares"], state["shares"].shape[1]
        is_key = state["keys"][:, None] == np.arange(n_options)
        distractors = shares * ~is_key + np.float32(1e-9)
        distractors /= distractors.sum(axis=1, keepdims=True)
        usual, typical = shares.take(question, axis=0), (distractors**2).sum(axis=1)[question]
        distractors, known = distractors.take(question, axis=0), option >= 0
        if p_correct is not None:
            right = (p_correct * (state["keys"][question] >= 0))[:, None]
            usual = distractors * (1 - right) + is_key.take(question, axis=0) * right
        picked = np.arange(len(view)) * n_options + np.maximum(option, 0)
        wrong = known & (view.correct == 0)
        values = np.empty((len(view), n_options + 4), np.float32)
        values[:, :-4] = ((option[:, None] == np.arange(n_options)) - usual) * known[:, None]
        values[:, -4] = np.log(usual.ravel()[picked] * n_options + 1e-3) * known
        values[:, -3], values[:, -2], values[:, -1] = known, (distractors.ravel()[picked] - typical) * wrong, wrong
        return cls(view, state["keys"][question], distractors, values)

    @property
    def letters(self) -> Array:
        """For each option, whether it was picked, less how often it usually is."""
        return self.values[:, :-4]

    def habits(self, scope: str, sums: Array) -> dict[str, Array]:
        """Columns for the wanted rows. `fit_to_model` is the evidence that the picks were not random."""
        liking, key = sums[:, :-4] / (sums[:, -3:-2] + 2), self.key[self.view.wanted]
        columns = {
            "letter_liking": liking,
            "key_liking": at(liking.ravel(), np.where(key < 0, -1, np.arange(len(key)) * liking.shape[1] + key)),
            "top_liking": liking.max(axis=1),
            "popular_mistakes": sums[:, -2] / (sums[:, -1] + 2),
            "fit_to_model": sums[:, -4] / (sums[:, -3] + 2),
        }
        return {f"{scope}_{name}": column for name, column in columns.items()}
